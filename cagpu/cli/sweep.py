"""`cagpu sweep`."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Any

import typer

import cagpu
from cagpu.cli.options import (
    BackendOption,
    JsonOption,
    report,
    require_picture,
)
from cagpu.cli.sweep_files import read_options
from cagpu.files import naming
from cagpu_backends.dispatch import backend_named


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
        options = read_options(file)
        by = by or options["measures"][0]
        if by not in options["measures"]:
            raise ValueError(f"--by is {by!r}, but the measures are {options['measures']}")
    starts = [file.parent / name for name in options.get("start", ())]
    require_picture(gallery, inputs=[file, *starts])
    folder = options["out"] = out or file.parent / options.get("out", file.stem)
    with _client(scheduler) if scheduler else nullcontext() as client:
        table = cagpu.sweep(**options, executor=client, backend=backend)
        used = _backend_used(backend, client)
    if gallery:
        again: dict[str, Any] = {key: options.get(key) for key in ("rules", "start", "inputs")}
        cagpu.plot.save(
            gallery,
            lambda ax: cagpu.sweep_gallery(table, by, backend=backend, ax=ax, **again),
            size=(9, 9),
        )
    failed = int(table["error"].notna().sum()) if "error" in table else 0
    best = table.nlargest(5, by)
    facts = {"rows": len(table), "failed": failed, "out": str(folder), "backend": used}
    report(as_json, facts, f"{best.to_string(index=False)}\n{len(table):,} rows in {folder}")
    if failed:
        raise typer.Exit(1)


def _backend_used(backend: str, client: Any) -> str | None:
    """What `backend` stands for here, or on a cluster's workers, if it still has any."""
    from cagpu.sweeps.cluster import backends_on

    if client is None:
        return backend_named(backend).name
    return ",".join(backends_on(client, backend)) or None


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("--scheduler needs Dask: `pip install distributed`.") from None
    return Client(address)
