"""`cagpu reservoir`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import cagpu
from cagpu.cli.options import BackendOption, JsonOption, list_from, report, shape_from
from cagpu.cli.series import Choice, Data, Source, open_source, read_inputs, read_inputs_and_targets
from cagpu.outputs import UnwritableError, require_writable, writing
from cagpu.patterns.series import Dialect
from cagpu_backends.dispatch import backend_named

_DESIGN = {"rule", "size", "width", "layers", "ridge", "seed"}
_FILES = {"x", "columns", "header", "decimal", "keep_order", "model", "out"}
_TARGETS = {"y", "targets", "horizon", "warmup"}
# The command does one of four jobs. Each uses only these options, besides --backend and --json.
_OPTIONS = {
    "trials": _DESIGN | {"task", "distractor", "trials"},
    "fit": _DESIGN | _FILES | _TARGETS | {"refit"},
    "score": _FILES | _TARGETS | {"score"},
    "predict": _FILES,
}
_DESCRIPTIONS = {
    "trials": "trials of a task, which read no file",
    "fit": "a fit to a file",
    "score": "the score of a saved model",
    "predict": "the predictions of a saved model",
}


def reservoir(
    context: typer.Context,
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
        typer.Option("--header/--no-header", help="Whether a doubtful row on top holds names."),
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
    width: Annotated[int, typer.Option(help="The cells of each mapping.")] = 40,
    layers: Annotated[int, typer.Option(help="Reservoirs that feed one another.")] = 1,
    ridge: Annotated[
        float | None, typer.Option(help="The readout's penalty. [default: chosen by the fit]")
    ] = None,
    seed: Annotated[int, typer.Option(help="Fixes the random mappings.")] = 0,
    task: Annotated[str, typer.Option(help="five-bit or twenty-bit.")] = "five-bit",
    distractor: Annotated[int, typer.Option(help="The steps for which a task waits.")] = 200,
    trials: Annotated[int, typer.Option(help="The trials of each rule and size.")] = 100,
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
    job = _job(has_inputs=bool(x), has_targets=bool(y or targets or horizon), score=score)
    if job in ("score", "predict") and not (model and (score or out)):
        raise ValueError(
            "To fit, give targets: a second file, --targets or --horizon. With a saved --model, "
            "give --score or --out."
        )
    _require_used(context, job)
    backend = backend_named(backend).name
    rules = rule or ["90"]
    design: dict[str, Any] = {"width": width, "layers": layers, "ridge": ridge, "seed": seed}

    if x is None:
        table = cagpu.tasks.success_rates(
            rules,
            [_size_from(each) for each in size or ["4x4"]],
            trials,
            task=_task_named(task, distractor, seed),
            backend=backend,
            **design,
        )
        results = {"task": task, "backend": backend, "results": table.to_dict("records")}
        report(as_json, results, table.to_string(index=False, float_format="{:.2f}".format))
        return

    if size and len(size) > 1:
        raise ValueError("A fit takes one --size, such as 4x8.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"--decimal is {decimal!r}; give . or ,")
    _require_outputs(job, inputs=[x, y], model=model, out=out, refit=refit)
    dialect = Dialect(header=header, decimal=decimal, keep_order=keep_order)
    request = _Request(
        x=open_source(x, dialect),
        y=open_source(y, dialect) if y else None,
        choice=Choice(columns=list_from(columns), targets=list_from(targets), horizon=horizon),
        warmup=warmup,
        out=out,
        backend=backend,
    )
    if job == "fit":
        reca = cagpu.ReCA(rules, *_size_from(size[0] if size else "8x8"), **design)
        facts = _fit(reca, request)
        if model:
            reca.save(model)
    else:
        assert model
        facts = _apply(cagpu.ReCA.load(model), request, score=score)
    report(as_json, facts, _summary(facts))


def _job(*, has_inputs: bool, has_targets: bool, score: bool) -> str:
    if not has_inputs:
        return "trials"
    if score:
        return "score"
    return "fit" if has_targets else "predict"


def _require_used(context: typer.Context, job: str) -> None:
    """Refuse an option that was given, and that the job would ignore."""
    for name in context.params:
        origin = context.get_parameter_source(name)
        is_given = origin is not None and origin.name != "DEFAULT"
        if is_given and name not in _OPTIONS[job] | {"backend", "as_json"}:
            option = name.replace("_", "-")
            raise ValueError(f"--{option} does not go with {_DESCRIPTIONS[job]}.")


def _size_from(text: str) -> tuple[int, int]:
    """Read generations x mappings."""
    size = shape_from("--size", text)
    if len(size) != 2:
        raise ValueError(f"--size is {text!r}; give generations x mappings, such as 4x8.")
    return size[0], size[1]


def _task_named(name: str, distractor: int, seed: int) -> "cagpu.tasks.Task":
    if name == "five-bit":
        return cagpu.tasks.five_bit(distractor)
    if name == "twenty-bit":
        return cagpu.tasks.twenty_bit(distractor, seed=seed)
    raise ValueError(f"--task is {name!r}; choose five-bit or twenty-bit.")


def _require_outputs(
    job: str, *, inputs: list[Path | None], model: Path | None, out: Path | None, refit: bool
) -> None:
    """Refuse to write over an input or a model, before any work is done."""
    if out and out.suffix.lower() not in (".npy", ".csv"):
        raise ValueError(f"{out}: end the name in .npy or .csv.")
    if job != "fit":
        require_writable(out, inputs=[*inputs, model])
        return
    require_writable(out, model, inputs=inputs)
    if model and model.is_file():
        cagpu.ReCA.load(model)  # nothing but a model is ever replaced
        if not refit:
            raise UnwritableError(
                model,
                "it holds a model. Add --score to score it on these data, or --refit to replace it",
            )


@dataclass(frozen=True, kw_only=True)
class _Request:
    """The files that a model is to work on, and the options that say how."""

    x: Source
    y: Source | None
    choice: Choice
    warmup: int | None
    out: Path | None
    backend: str


def _fit(reca: "cagpu.ReCA", request: _Request) -> dict[str, Any]:
    """Fit a model, and return the facts to report."""
    data = read_inputs_and_targets(request.x, request.y, request.choice)
    inputs = cagpu.asarray(data.inputs, request.backend)
    warmup = request.warmup or 0
    reca.fit(inputs, data.targets, warmup)
    reca.notes = {**data.notes(request.choice, request.y), "warmup": warmup}
    _write_predictions(reca, inputs, request)
    return _facts_about(data, request) | {
        "ridge": reca.ridge_,
        "training_score": reca.score(inputs, data.targets, warmup=warmup),
        "held_out_error": reca.ridge_errors_.get(reca.ridge_),
    }


def _apply(reca: "cagpu.ReCA", request: _Request, *, score: bool) -> dict[str, Any]:
    """Score or predict with a saved model, and return the facts to report."""
    choice = request.choice.completed_by(reca.notes, request.x, request.y)
    if score and reca.notes.get("has_target_file") and not (request.y or choice.targets):
        raise ValueError("The model's targets had a file of their own. Give one, or --targets.")
    if score:
        data = read_inputs_and_targets(request.x, request.y, choice)
    else:
        data = read_inputs(request.x, choice)
    inputs = cagpu.asarray(data.inputs, request.backend)
    facts = _facts_about(data, request)
    if score:
        warmup = reca.notes.get("warmup", 0) if request.warmup is None else request.warmup
        facts["score"] = reca.score(inputs, data.targets, warmup=warmup)
    _write_predictions(reca, inputs, request)
    return facts


def _facts_about(data: Data, request: _Request) -> dict[str, Any]:
    step_axes = max(1, data.inputs.ndim - 1)  # the last of several axes holds the channels
    facts = {"backend": request.backend, "steps": math.prod(data.inputs.shape[:step_axes])}
    facts |= vars(data.used)
    if request.x.timeline.is_newest_first:
        facts["order"] = "read from the last row, which is the oldest"
    if request.out:
        facts["out"] = str(request.out)
    return facts


def _summary(facts: dict[str, Any]) -> str:
    parts = []
    for key, value in facts.items():
        if value is not None:
            shown = ", ".join(map(str, value)) if isinstance(value, list) else value
            parts.append(f"{key.replace('_', ' ')} {shown}")
    return "; ".join(parts)


def _write_predictions(reca: "cagpu.ReCA", inputs: Any, request: _Request) -> None:
    """Write a row for each row of the inputs' file, in its order, if an --out was given."""
    path = request.out
    if path is None:
        return
    predictions = cagpu.to_numpy(reca.predict(inputs))
    if request.x.timeline.is_newest_first:
        predictions = predictions[::-1]
    is_csv = path.suffix.lower() == ".csv"
    if is_csv and (predictions.ndim > 2 or predictions.dtype.kind not in "biuf"):
        raise ValueError(
            f"{path}: CSV holds a table of numbers, unlike these predictions. Write .npy."
        )
    with writing(path) as file:
        if is_csv:
            np.savetxt(file, predictions, fmt="%.17g", delimiter=",")
        else:
            np.save(file, predictions)
