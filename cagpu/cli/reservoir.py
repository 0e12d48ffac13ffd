"""`cagpu reservoir`."""

import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import cagpu
from cagpu.cli.options import BackendOption, JsonOption, list_from, report, shape_from
from cagpu.cli.series import Choice, Data, Source, read_data
from cagpu.outputs import UnwritableError, require_writable, writing
from cagpu.patterns.series import Dialect
from cagpu_backends.dispatch import backend_named


def reservoir(
    x: Annotated[
        Path | None,
        typer.Argument(help="Inputs, as .npy or CSV. Without them, run trials of a task."),
    ] = None,
    y: Annotated[
        Path | None, typer.Argument(help="Targets, if they are not columns of the inputs' file.")
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            help="The input columns, by name or by number from 1, with commas. [default: all that "
            "hold numbers]",
        ),
    ] = None,
    targets: Annotated[
        str | None, typer.Option(metavar="NAMES", help="The columns to predict.")
    ] = None,
    horizon: Annotated[
        int | None,
        typer.Option(
            min=0, help="Predict the targets, by default the inputs, so many steps ahead."
        ),
    ] = None,
    header: Annotated[
        bool | None,
        typer.Option("--header/--no-header", help="Whether a first row of numbers holds names."),
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(metavar="MARK", help="The mark before a fraction: . or ,")
    ] = None,
    keep_order: Annotated[
        bool,
        typer.Option("--keep-order", help="Take the rows as they stand, whatever their dates."),
    ] = False,
    rule: Annotated[
        list[str] | None,
        typer.Option(
            help="Repeat it for more rows of trials, or for stretches of the ring. [default: 90]"
        ),
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(
            metavar="IxR", help="Generations x mappings. [default: 4x4 for trials, 8x8 to fit]"
        ),
    ] = None,
    width: int = 40,
    layers: int = 1,
    ridge: float | None = None,
    seed: int = 0,
    task: Annotated[str, typer.Option(help="five-bit or twenty-bit.")] = "five-bit",
    distractor: int = 200,
    trials: int = 100,
    warmup: Annotated[
        int | None,
        typer.Option(
            min=0, help="The first steps, which are not learnt from or scored. [default: 0]"
        ),
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Where a fitted model is saved, or is loaded from.")
    ] = None,
    score: Annotated[
        bool, typer.Option("--score", help="Score the saved --model on these data, with no fit.")
    ] = False,
    refit: Annotated[
        bool, typer.Option("--refit", help="Fit anew, and replace the saved --model.")
    ] = False,
    out: Annotated[
        Path | None, typer.Option(help="Write the predictions for the inputs, as .npy or .csv.")
    ] = None,
    backend: BackendOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Tabulate success on a memory task, or fit, score and predict with data of your own."""
    backend, rules = backend_named(backend).name, rule or ["90"]
    sizes: Any = [shape_from("--size", each) for each in size or ["8x8" if x else "4x4"]]
    if any(len(each) != 2 for each in sizes) or (x and len(sizes) > 1):
        raise ValueError("--size is generations x mappings, such as 4x8; a fit takes one.")
    options: dict[str, Any] = {"width": width, "layers": layers, "ridge": ridge, "seed": seed}
    if x is None:
        if out or model or score or columns or targets or horizon:
            raise ValueError("Give a file of inputs, or only the options of a task's trials.")
        _run_trials(task, distractor, trials, rules, sizes, backend, options, as_json)
        return

    fits = not score and bool(y or targets or horizon)
    if not fits and not (model and (score or out)):
        raise ValueError(
            "To fit, give targets: a second file, --targets or --horizon. With a saved --model, "
            "give --score or --out."
        )
    if not fits and (refit or rule or size):
        raise ValueError("--rule, --size and --refit go with a fit, not with a saved model.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal is {decimal!r}; give . or ,")
    if out and out.suffix.lower() not in (".npy", ".csv"):
        raise ValueError(f"{out}: end the name in .npy or .csv.")
    require_writable(out, model if fits else None, inputs=[x, y, None if fits else model])
    if fits and model and model.is_file():
        _require_replaceable(model, refit)

    dialect = Dialect(header=header, decimal=decimal, keep_order=keep_order)
    inputs, outputs = Source(x, dialect), Source(y, dialect) if y else None
    choice = Choice(columns=list_from(columns), targets=list_from(targets), horizon=horizon)
    facts: dict[str, Any] = {"backend": backend}
    if model and not fits:
        reca = cagpu.ReCA.load(model)
        choice = choice.over(reca.notes, inputs, outputs)
        warmup = reca.notes.get("warmup") if warmup is None else warmup
    else:
        reca = cagpu.ReCA(rules, *sizes[0], **options)
    data = read_data(inputs, outputs, choice, with_targets=fits or score)
    values = cagpu.asarray(data.inputs, backend)
    facts |= {"steps": math.prod(values.shape[: max(1, values.ndim - 1)]), **vars(data.choice)}
    if fits:
        facts |= _fit(reca, values, data, warmup or 0)
    if score:
        facts["score"] = reca.score(values, data.targets, warmup=warmup or 0)
    if out:
        predictions = cagpu.to_numpy(reca.predict(values))
        is_newest_first = inputs.table and inputs.table.is_newest_first
        _write(out, predictions[::-1] if is_newest_first else predictions)
        facts["out"] = str(out)
    if fits and model:
        reca.save(model)
    report(as_json, facts, _summary(facts))


def _run_trials(
    task: str,
    distractor: int,
    trials: int,
    rules: list[str],
    sizes: Any,
    backend: str,
    options: dict[str, Any],
    as_json: bool,
) -> None:
    if task == "five-bit":
        made = cagpu.tasks.five_bit(distractor)
    elif task == "twenty-bit":
        made = cagpu.tasks.twenty_bit(distractor, seed=options["seed"])
    else:
        raise ValueError(f"--task is {task!r}; choose five-bit or twenty-bit.")
    table = cagpu.tasks.success_rates(rules, sizes, trials, task=made, backend=backend, **options)
    facts = {"task": task, "backend": backend, "results": table.to_dict("records")}
    report(as_json, facts, table.to_string(index=False, float_format="{:.2f}".format))


def _require_replaceable(model: Path, refit: bool) -> None:
    cagpu.ReCA.load(model)  # nothing but a model is ever replaced
    if not refit:
        raise UnwritableError(
            model,
            "it holds a model. Add --score to score it on these data, or --refit to replace it",
        )


def _fit(reca: "cagpu.ReCA", inputs: Any, data: Data, warmup: int) -> dict[str, Any]:
    reca.fit(inputs, data.targets, warmup)
    reca.notes = {**vars(data.choice), "warmup": warmup}
    return {
        "ridge": reca.ridge_,
        "training_score": reca.score(inputs, data.targets, warmup=warmup),
        "held_out_error": reca.ridge_errors_.get(reca.ridge_),
    }


def _summary(facts: dict[str, Any]) -> str:
    return "; ".join(
        f"{key.replace('_', ' ')} {', '.join(value) if isinstance(value, list) else value}"
        for key, value in facts.items()
        if value is not None
    )


def _write(path: Path, predictions: np.ndarray) -> None:
    if path.suffix.lower() == ".csv" and (
        predictions.ndim > 2 or predictions.dtype.kind not in "biuf"
    ):
        raise ValueError(
            f"{path}: CSV holds a table of numbers, unlike these predictions. Write .npy."
        )
    with writing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, predictions)
        else:
            np.savetxt(file, predictions, fmt="%.17g", delimiter=",")
