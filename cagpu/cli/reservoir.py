"""`cagpu reservoir`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cagpu
from cagpu.cli import classifying, forecasting
from cagpu.cli.options import BackendOption, JsonOption, list_from, report, shape_from
from cagpu.cli.series import Choice, open_source
from cagpu.outputs import UnwritableError, require_writable
from cagpu.patterns.series import Dialect
from cagpu_backends.dispatch import backend_named

_DESIGN = {"rule", "size", "width", "ridge", "seed"}
_FILES = {"x", "columns", "header", "decimal", "model", "out"}
_TARGETS = {"y", "targets"}
_STEPS = {"keep_order", "horizon", "warmup"}
# The command's jobs. Each uses only these options, besides --backend and --json.
_OPTIONS = {
    "trials": _DESIGN | {"layers", "task", "distractor", "trials"},
    "fit": _DESIGN | _FILES | _TARGETS | _STEPS | {"layers", "encoder", "refit"},
    "score": _FILES | _TARGETS | _STEPS | {"score"},
    "predict": _FILES | {"keep_order"},
    "fit classes": _DESIGN | _FILES | _TARGETS | {"classify", "refit"},
    "score classes": _FILES | _TARGETS | {"classify", "score"},
    "predict classes": _FILES,
}
_DESCRIPTIONS = {
    "trials": "trials of a task, which read no file",
    "fit": "a fit to a file",
    "score": "the score of a saved model",
    "predict": "the predictions of a saved model",
    "fit classes": "the fit of a classifier",
    "score classes": "the score of a saved classifier",
    "predict classes": "the predictions of a saved classifier",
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
    classify: Annotated[
        bool,
        typer.Option("--classify", help="Each row is a whole sequence, and its target a class."),
    ] = False,
    columns: Annotated[
        str | None,
        typer.Option(
            metavar="NAMES",
            help="The input columns, by name or by number from 1, with commas. A classifier takes "
            "FIRST:LAST too. [default: all that hold numbers]",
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
            help="Repeat it for more rows of trials, or for stretches of the ring. [default: 90 "
            "for bits, 110 for other data]"
        ),
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(
            metavar="IxR",
            help="Generations x mappings. [default: 4x4 for trials, or to suit the data]",
        ),
    ] = None,
    width: Annotated[int, typer.Option(help="The cells of each mapping.")] = 40,
    layers: Annotated[int, typer.Option(help="Reservoirs that feed one another.")] = 1,
    encoder: Annotated[
        str | None,
        typer.Option(help="binary, margins, pooled, lagged or thermometer. [default: by the data]"),
    ] = None,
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
    job = _job(
        has_inputs=bool(x), has_targets=bool(y or targets or horizon or classify), score=score
    )
    if job in ("score", "predict") and not (model and (score or out)):
        raise ValueError(
            "To fit, give targets: a second file, --targets, --horizon or --classify. With a saved "
            "--model, give --score or --out."
        )
    is_classifier = classify if job in ("trials", "fit") else _holds_classifier(model)
    _require_used(context, f"{job} classes" if is_classifier and x else job)
    backend = backend_named(backend).name
    design: dict[str, Any] = {"width": width, "layers": layers, "ridge": ridge, "seed": seed}

    if x is None:
        table = cagpu.tasks.success_rates(
            rule or ["90"],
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
    sizes = _size_from(size[0]) if size else ()
    jobs: Any
    request: Any
    if is_classifier:
        jobs = classifying
        request = classifying.Request(
            x=x,
            y=y,
            dialect=dialect,
            columns=list_from(columns),
            targets=list_from(targets),
            out=out,
            backend=backend,
        )
    else:
        jobs = forecasting
        request = forecasting.Request(
            x=open_source(x, dialect),
            y=open_source(y, dialect) if y else None,
            choice=Choice(columns=list_from(columns), targets=list_from(targets), horizon=horizon),
            warmup=warmup,
            out=out,
            backend=backend,
        )

    if job != "fit":
        facts = jobs.apply(_load(model), request, score=score)
    else:
        if is_classifier:
            estimator: Any = _new_classifier(context, rule, sizes, design)
        else:
            estimator = cagpu.ReCA(rule, *sizes, encoder=encoder, **design)
        facts = jobs.fit(estimator, request)
        if model:
            estimator.save(model)
    report(as_json, facts, _summary(facts))


def _job(*, has_inputs: bool, has_targets: bool, score: bool) -> str:
    if not has_inputs:
        return "trials"
    if score:
        return "score"
    return "fit" if has_targets else "predict"


def _holds_classifier(model: Path | None) -> bool:
    from cagpu.reservoir.storing import estimator_in

    return bool(model and model.is_file() and estimator_in(model) == "ReCAClassifier")


def _load(model: Path | None) -> Any:
    assert model
    return (cagpu.ReCAClassifier if _holds_classifier(model) else cagpu.ReCA).load(model)


def _new_classifier(
    context: typer.Context, rules: list[str] | None, sizes: tuple[int, ...], design: dict[str, Any]
) -> "cagpu.ReCAClassifier":
    classifier = cagpu.ReCAClassifier(ridge=design["ridge"], seed=design["seed"])
    if rules:
        classifier.set_params(rule=rules[0] if len(rules) == 1 else rules)
    if sizes:
        classifier.set_params(generations=sizes[0], cells=sizes[1] * design["width"])
    elif _is_given(context, "width"):
        raise ValueError("For a classifier, --width goes with a --size, such as 2x50.")
    return classifier


def _is_given(context: typer.Context, name: str) -> bool:
    origin = context.get_parameter_source(name)
    return origin is not None and origin.name != "DEFAULT"


def _require_used(context: typer.Context, job: str) -> None:
    """Refuse an option that was given, and that the job would ignore."""
    for name in context.params:
        if _is_given(context, name) and name not in _OPTIONS[job] | {"backend", "as_json"}:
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
        _load(model)  # nothing but a model is ever replaced
        if not refit:
            raise UnwritableError(
                model,
                "it holds a model. Add --score to score it on these data, or --refit to replace "
                "it. To predict with it, give --out and no targets, --horizon or --classify",
            )


def _summary(facts: dict[str, Any]) -> str:
    parts = []
    for key, value in facts.items():
        if isinstance(value, list):
            value = ", ".join(map(str, value))
        elif isinstance(value, float):
            value = f"{value:.4g}"
        if value is not None:
            parts.append(f"{key.replace('_', ' ')} {value}")
    return "; ".join(parts)
