"""Where `cagpu run` begins: a pattern, a soup, or a checkpoint of the same command line."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import cagpu
from cagpu.cli.options import boundary_from, list_from, shape_from
from cagpu.patterns.contents import rule_with_topology
from cagpu.patterns.pattern import Topology

DEFAULT_RULE = "life"
DEFAULT_DENSITY = 0.5
DEFAULT_STEPS = 100


@dataclass(frozen=True, kw_only=True)
class Start:
    """The options that decide what is run. None stands for one that was not given."""

    pattern: cagpu.Pattern | None
    soup_shape: tuple[int, ...] | None
    rule: cagpu.Rule | None
    topology: Topology | None
    """The one that follows --rule, as in B3/S23:T20,20."""
    density: float | None
    seed: int | None
    inputs: dict[str, Any]
    size: str | None
    boundary: Any

    @classmethod
    def from_options(
        cls,
        *,
        pattern: str | None,
        random: str | None,
        rule: str | None,
        density: float | None,
        seed: int | None,
        inputs: dict[str, Any],
        size: str | None,
        boundary: str | None,
        palette: str | None,
    ) -> Self:
        """Read the text of the command's options, and the pattern's file."""
        found = None
        if pattern:
            found = cagpu.read_pattern(pattern, rule=rule, palette=list_from(palette))
        elif palette:
            raise ValueError("--palette says how to read a picture, so it goes with a pattern.")
        given_rule, topology = rule_with_topology(rule)
        return cls(
            pattern=found,
            soup_shape=shape_from("--random", random) if random else None,
            rule=given_rule,
            topology=topology,
            density=density,
            seed=seed,
            inputs=inputs,
            size=size,
            boundary=boundary_from(boundary) if boundary else None,
        )

    def __post_init__(self) -> None:
        if (self.density is not None and self.pattern) or (self.size and self.soup_shape):
            raise ValueError("--density goes with --random, and --size with a pattern.")
        if self.topology and (self.size or self.soup_shape not in (None, self.topology.shape)):
            raise ValueError(
                f"The rule's :{self.topology} is a grid of shape {self.topology.shape}, so --size "
                "and --random cannot give another. Shapes are rows first."
            )

    def begin(self, backend: str, limits: dict[str, int]) -> cagpu.Simulation:
        """Make the simulation, with notes by which `resume` knows it again."""
        options: dict[str, Any] = {"seed": self.seed, "inputs": self.inputs, **limits}
        if self.pattern:
            sim = self._from_pattern(self.pattern, backend, options)
        else:
            sim = cagpu.Simulation.random(
                self.soup_shape,
                self.rule or DEFAULT_RULE,
                DEFAULT_DENSITY if self.density is None else self.density,
                backend=backend,
                boundary=self.boundary or (self.topology.boundary if self.topology else "periodic"),
                **options,
            )
        sim.notes = {"start": self._described(), "first": sim.generation, "steps": DEFAULT_STEPS}
        return sim

    def resume(self, checkpoint: Path, backend: str, limits: dict[str, int]) -> cagpu.Simulation:
        """Load a run. With a pattern or a soup every option must match; without, those given."""
        sim = cagpu.Simulation.load(checkpoint, backend, **limits)
        stored = sim.notes.get("start", {})
        is_whole = self.pattern or self.soup_shape
        remedy = "Remove it, or give --checkpoint alone to resume it."
        for name, value in self._described().items():
            if (is_whole or value is not None) and stored.get(name) != value:
                raise ValueError(
                    f"{checkpoint} is from a run with another start: its {name} was "
                    f"{stored.get(name)}, not {value}. {remedy}"
                )
        rule = self.pattern.rule if self.pattern else self.rule
        if rule and rule != sim.rule:
            raise ValueError(
                f"{checkpoint} is from a run with another rule: {rule} has changed since. {remedy}"
            )
        return sim

    def _from_pattern(
        self, pattern: cagpu.Pattern, backend: str, options: dict[str, Any]
    ) -> cagpu.Simulation:
        if self.size:
            cells, origin = pattern.place(shape_from("--size", self.size)), None
        elif self.boundary:
            cells, _, origin = pattern.on_its_topology()
        else:
            return cagpu.Simulation.from_pattern(pattern, backend=backend, **options)
        return cagpu.Simulation(
            cagpu.asarray(cells, backend),
            pattern.rule or DEFAULT_RULE,
            self.boundary or "periodic",
            generation=pattern.generation,
            origin=origin,
            **options,
        )

    def _described(self) -> dict[str, Any]:
        """The options as JSON values. Checkpoints hold these, so their form must not change."""
        is_default_soup = self.soup_shape and self.density is None
        return {
            "pattern": self.pattern and _fingerprint(self.pattern),
            "--random": self.soup_shape and str(self.soup_shape),
            "--rule": self.rule and str(self.rule) + (f":{self.topology}" if self.topology else ""),
            "--density": DEFAULT_DENSITY if is_default_soup else self.density,
            "--seed": self.seed,
            "--input": ", ".join(map(_spelled_input, sorted(self.inputs.items()))) or None,
            "--size": self.size,
            "--boundary": self.boundary,
        }


def steps_left(sim: cagpu.Simulation, steps: int | None, checkpoint: Path | None) -> int:
    """Note the goal of a run, and return the steps to it.

    `steps` count from the first start, so one command line always ends at one generation.
    """
    done = sim.generation - sim.notes.get("first", 0)
    if steps is None:
        steps = max(sim.notes.get("steps", 0), done)
    if steps < done:
        raise ValueError(
            f"{checkpoint} is already at generation {sim.generation}. --steps counts from the "
            f"first start, so give {done} or more, or none."
        )
    sim.notes["steps"] = steps
    return steps - done


def _spelled_input(item: tuple[str, Any]) -> str:
    """Text that tells one input from another."""
    name, value = item
    if isinstance(value, int | float):
        return f"{name}={value}"
    return f"{name}={value.shape} {value.dtype} with CRC {zlib.crc32(value.tobytes())}"


def _fingerprint(pattern: cagpu.Pattern) -> str:
    """Text that tells one pattern from another."""
    where = f"at {pattern.origin} on {pattern.topology} in generation {pattern.generation}"
    cells = f"{pattern.cells.shape} cells with CRC {zlib.crc32(pattern.cells.tobytes())}"
    return f"{cells} {where} under {pattern.rule}"
