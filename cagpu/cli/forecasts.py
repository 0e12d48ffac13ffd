"""The options of `cagpu identify` that give drivers and ask for a forecast."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cagpu
from cagpu.cli.inputs import inputs_from
from cagpu.identification.allocation import check_allocation
from cagpu.identification.classes import fill_missing
from cagpu.identification.inputs import check_names
from cagpu.identification.loading import History
from cagpu.identification.result import Identified
from cagpu.outputs import writing
from cagpu.pixels.rasters import require_raster_name
from cagpu.seeds import resolve_seed
from cagpu_backends.dispatch import backend_of


def drivers_from(items: list[str]) -> dict[str, Path]:
    """Read each --input NAME=FILE."""
    paths = inputs_from(items)
    check_names(paths)
    for name, path in paths.items():
        if not isinstance(path, Path):
            raise ValueError(f"--input {name} is {path}; a driver is a map, as in {name}=map.tif.")
    return paths


@dataclass(frozen=True, kw_only=True)
class Forecast:
    """A forecast that was asked for."""

    path: Path
    steps: int
    allocation: str
    quantity: int | dict[int, int] | None
    seed: int

    @classmethod
    def from_options(
        cls,
        path: Path | None,
        steps: int,
        allocation: str,
        quantity: str | None,
        seed: int | None,
        history: History,
        lags: int,
    ) -> "Forecast | None":
        """Check the options before the fit is made. Return None if they ask for no forecast."""
        if path is None:
            if (steps, allocation, quantity) != (1, "drawn", None):
                raise ValueError("--steps, --allocation and --quantity go with --forecast.")
            return None
        check_allocation(allocation, quantity)
        if lags > 1:
            raise ValueError("--forecast takes a rule with one lag. Save this one with --out.")
        if path.suffix.lower() != ".npy":
            if not history.site:
                raise ValueError(
                    f"{path}: the frames do not say where they lie, so name a .npy file."
                )
            require_raster_name(path, history.site)
        return cls(
            path=path,
            steps=steps,
            allocation=allocation,
            quantity=None if quantity is None else _quantity_from(quantity),
            seed=resolve_seed(0 if seed is None and allocation == "ranked" else seed),
        )

    def write(
        self,
        found: Identified,
        history: History,
        inputs: Mapping[str, Any],
        on_device: Callable[[Any], Any],
    ) -> tuple[dict[str, Any], str]:
        """Carry on from the last frame. Return what to report, as JSON and as a line."""
        last = history.frames[-1]
        later = found.forecast(
            on_device(last),
            self.steps,
            seed=self.seed,
            inputs=inputs,
            allocation=self.allocation,
            quantity=self.quantity,
            generation=len(history.frames) - 1,
        )
        later = cagpu.to_numpy(later)
        values, missing = fill_missing(backend_of(), later, history.nodata, filler=0)
        masked = np.ma.masked_array(values, missing)
        if history.raster and self.path.suffix.lower() != ".npy":
            cagpu.write_raster(
                self.path, _in_type_of(history.raster.values, masked), history.raster
            )
        else:
            with writing(self.path) as file:
                np.save(file, later)

        changes = int(np.count_nonzero((masked != last).filled(False)))
        facts = {
            "path": str(self.path),
            "steps": self.steps,
            "allocation": self.allocation,
            "seed": self.seed,
            "changes": changes,
        }
        how = "ranked" if self.allocation == "ranked" else f"drawn with seed {self.seed}"
        return (
            facts,
            f"Forecast in {self.path}: {changes:,} cells change in {self.steps} step(s), {how}",
        )


def _in_type_of(model: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Give a map the type of number of another, if all its classes fit that."""
    converted = values.astype(model.dtype)
    return converted if np.ma.allequal(converted, values) else values


def _quantity_from(text: str) -> int | dict[int, int]:
    """Read a number of cells, or totals such as 2=41000,3=25000."""
    compact = "".join(text.split())
    if compact.isdecimal():
        return int(compact)
    if not re.fullmatch(r"\d+=\d+(,\d+=\d+)*", compact):
        raise ValueError(
            f"--quantity is {text!r}; give classes with their cells at the end, as "
            "2=41000,3=25000, or the number of cells that change."
        )
    pairs = (item.split("=") for item in compact.split(","))
    return {int(code): int(count) for code, count in pairs}
