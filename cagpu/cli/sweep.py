"""`cagpu sweep`."""

import tomllib
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import cagpu
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    boundary_from,
    report,
    require_picture,
    shape_from,
)
from cagpu.files import naming, read_text
from cagpu.rules.resolve import rule_in

_KEYS = (
    "rules",
    "shape",
    "steps",
    "densities",
    "seeds",
    "measures",
    "boundary",
    "start",
    "every",
    "out",
    "batch",
)
_FAMILIES = ("life_like", "elementary", "totalistic", "parameters")


def sweep(
    file: Annotated[Path, typer.Argument(help="A TOML file with the arguments of cagpu.sweep.")],
    out: Annotated[
        Path | None,
        typer.Option(
            help="The folder of results. [default: the file's, or its name without .toml]"
        ),
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    gallery: Annotated[
        Path | None, typer.Option(help="Draw the best rows in a .png, .svg or .pdf file.")
    ] = None,
    by: Annotated[
        str | None, typer.Option(help="The measure that ranks them. [default: the first]")
    ] = None,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Run a sweep, or finish one that was stopped."""
    with naming(file):
        options = _options(file)
        if (by := by or options["measures"][0]) not in options["measures"]:
            raise ValueError(f"--by is {by!r}, but the measures are {options['measures']}")
    require_picture(
        gallery, inputs=[file, *(file.parent / name for name in options.get("start", ()))]
    )
    folder = options["out"] = out or file.parent / options.get("out", file.stem)
    with _client(scheduler) if scheduler else nullcontext() as client:
        table = cagpu.sweep(**options, executor=client, backend=backend)
    if gallery:
        again: dict[str, Any] = {key: options.get(key) for key in ("rules", "start")}
        cagpu.plot.save(
            gallery,
            lambda ax: cagpu.sweep_gallery(table, by, backend=backend, ax=ax, **again),
            size=(9, 9),
        )
    failed = int(table["error"].notna().sum()) if "error" in table else 0
    best = table.nlargest(5, by)
    facts = {"rows": len(table), "failed": failed, "out": str(folder), "backend": backend}
    report(as_json, facts, f"{best.to_string(index=False)}\n{len(table):,} rows in {folder}")
    if failed:
        raise typer.Exit(1)


def _options(file: Path) -> dict[str, Any]:
    options = {"measures": ["density"]} | {
        key.lower(): value for key, value in tomllib.loads(read_text(file)).items()
    }
    if unknown := set(options) - set(_KEYS):
        raise ValueError(f"{min(unknown)!r} is unknown; the keys are {', '.join(_KEYS)}")
    if missing := [key for key in _KEYS[:3] if key not in options]:
        raise ValueError(f"it needs {' and '.join(missing)}")
    try:
        return _converted(options, file.parent)
    except (TypeError, AttributeError) as error:
        raise ValueError(f"a value has the wrong form: {error}") from None


def _converted(options: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Turn what TOML can say into arguments. Files are looked for beside the TOML file."""

    def listed(key: str) -> list[Any]:
        return options[key] if isinstance(options[key], list) else [options[key]]

    def rule(text: Any) -> Any:
        if not isinstance(text, str):
            return text
        return rule_in(folder, text)

    def only(key: str, table: dict[str, Any]) -> Any:
        if list(table) != [key]:
            raise ValueError(f"{table} must have the key {key!r} alone")
        return table[key]

    def start(each: Any) -> Any:
        if isinstance(each, dict):
            shape = only("soup", each)
            return cagpu.Soup(shape_from("soup", shape) if isinstance(shape, str) else shape)
        if not isinstance(each, str):
            raise ValueError("a start is a pattern's name, a file, or { soup = [16, 16] }")
        return cagpu.read_pattern(folder / each if (folder / each).is_file() else each)

    rules = options["rules"]
    if isinstance(rules, dict) and "family" in rules:
        if (name := rules.pop("family").replace("-", "_")) not in _FAMILIES:
            raise ValueError(f"the family {name!r} is none of {', '.join(_FAMILIES)}")
        rules = getattr(cagpu.families, name)(**rules)
    else:
        rules = (
            {key: rule(each) for key, each in rules.items()}
            if isinstance(rules, dict)
            else list(map(rule, listed("rules")))
        )
    new = {
        "rules": rules,
        "measures": listed("measures") or [""],
        "out": Path(options.get("out", "")),
    }
    if any(isinstance(each, str) for each in listed("shape")):
        new["shape"] = [shape_from("shape", each) for each in listed("shape")]
    if isinstance(options.get("seeds"), dict):
        new["seeds"] = range(only("count", options["seeds"]))
    if isinstance(options.get("boundary"), str):
        new["boundary"] = boundary_from(options["boundary"])
    if "start" in options:
        new["start"] = {
            each if isinstance(each, str) else f"soup {i}": start(each)
            for i, each in enumerate(listed("start"))
        }
    return options | {key: value for key, value in new.items() if key in options}


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: `pip install distributed`.") from None
    return Client(address)
