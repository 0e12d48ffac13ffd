"""Turn a TOML file into the arguments of `cagpu.sweep`. Files that it names lie beside it."""

import tomllib
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cagpu
from cagpu.cli.inputs import read_map
from cagpu.cli.options import boundary_from, shape_from
from cagpu.files import read_text
from cagpu.rules.resolve import rule_in

_NEEDED = ("rules", "shape", "steps")
_OPTIONAL = (
    "densities",
    "seeds",
    "measures",
    "boundary",
    "start",
    "inputs",
    "every",
    "out",
    "batch",
)
_KEYS = (*_NEEDED, *_OPTIONAL)
_FAMILIES = ("life_like", "elementary", "totalistic", "parameters")


def read_options(file: Path) -> dict[str, Any]:
    """The keyword arguments that a file gives, with "measures" always among them, as a list."""
    options: dict[str, Any] = {"measures": ["density"]}
    options |= {key.lower(): value for key, value in tomllib.loads(read_text(file)).items()}
    if unknown := set(options) - set(_KEYS):
        raise ValueError(f"{min(unknown)!r} is unknown; the keys are {', '.join(_KEYS)}")
    if missing := [key for key in _NEEDED if key not in options]:
        raise ValueError(f"it needs {' and '.join(missing)}")
    converters: dict[str, Callable[[Any], Any]] = {
        "rules": partial(_rules, file.parent),
        "shape": _shapes,
        "seeds": _seeds,
        "measures": lambda names: _listed(names) or [""],
        "boundary": lambda kinds: boundary_from(kinds) if isinstance(kinds, str) else kinds,
        "start": partial(_starts, file.parent),
        "inputs": partial(_inputs, file.parent),
        "out": Path,
    }
    for key, convert in converters.items():
        try:
            if key in options:
                options[key] = convert(options[key])
        except TypeError as error:
            raise ValueError(f"{key} has the wrong form: {error}") from None
    return options


def _rules(folder: Path, rules: Any) -> Any:
    def read(spec: Any) -> Any:
        return rule_in(folder, spec) if isinstance(spec, str) else spec

    if not isinstance(rules, dict):
        return list(map(read, _listed(rules)))
    if "family" not in rules:
        return {label: read(spec) for label, spec in rules.items()}
    family = str(rules.pop("family")).replace("-", "_")
    if family not in _FAMILIES:
        raise ValueError(f"the family {family!r} is none of {', '.join(_FAMILIES)}")
    return getattr(cagpu.families, family)(**rules)


def _shapes(shapes: Any) -> Any:
    if not any(isinstance(each, str) for each in _listed(shapes)):
        return shapes
    return [shape_from("shape", str(each)) for each in _listed(shapes)]


def _seeds(seeds: Any) -> Any:
    return range(_only("count", seeds)) if isinstance(seeds, dict) else seeds


def _starts(folder: Path, starts: Any) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for number, start in enumerate(_listed(starts)):
        if isinstance(start, dict):
            shape = _only("soup", start)
            shape = shape_from("soup", shape) if isinstance(shape, str) else shape
            found[f"soup {number}"] = cagpu.Soup(shape)
        elif isinstance(start, str):
            path = folder / start
            found[start] = cagpu.read_pattern(path if path.is_file() else start)
        else:
            raise ValueError("a start is a pattern's name, a file, or { soup = [16, 16] }")
    return found


def _inputs(folder: Path, inputs: Any) -> dict[str, Any]:
    """Numbers and lists stay as they are. Text names the file of a map."""
    if not isinstance(inputs, dict):
        raise TypeError("write a table, such as inputs = { T = [2.0, 2.5] }")

    def read(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(read, value))
        return read_map(folder / value) if isinstance(value, str) else value

    return {name: read(value) for name, value in inputs.items()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _only(key: str, table: dict[str, Any]) -> Any:
    if list(table) != [key]:
        raise ValueError(f"{table} must have the key {key!r} alone")
    return table[key]
