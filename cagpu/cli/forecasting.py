"""The jobs of `cagpu reservoir` for a `ReCA`, whose tables have a row for each step."""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cagpu
from cagpu.cli.predictions import baseline_of_series, write_predictions
from cagpu.cli.series import Choice, Data, Source, read_inputs, read_inputs_and_targets


@dataclass(frozen=True, kw_only=True)
class Request:
    """The files that a model is to work on, and the options that say how."""

    x: Source
    y: Source | None
    choice: Choice
    warmup: int | None
    out: Path | None
    backend: str


def fit(reca: "cagpu.ReCA", request: Request) -> dict[str, Any]:
    """Fit a model, and return the facts to report."""
    data = read_inputs_and_targets(request.x, request.y, request.choice)
    inputs = cagpu.asarray(data.inputs, request.backend)
    warmup = request.warmup or 0
    reca.fit(inputs, data.targets, warmup)
    reca.notes = {**data.notes(request.choice, request.y), "warmup": warmup}
    _write_predictions(reca, inputs, request)
    is_ring_used = math.isfinite(reca.ridge_)
    return _facts_about(data, request) | {
        "training_score": reca.score(inputs, data.targets, warmup=warmup),
        **_baseline(reca, data, request, warmup),
        "ring": "used" if is_ring_used else "not used, as the lags alone did as well",
        "ridge": reca.ridge_ if is_ring_used else None,
        "held_out_error": reca.ridge_errors_.get(reca.ridge_),
        "held_out_error_of_lags": reca.ridge_errors_.get(math.inf),
    }


def apply(reca: "cagpu.ReCA", request: Request, *, score: bool) -> dict[str, Any]:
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
        facts |= _baseline(reca, data, request, warmup)
    _write_predictions(reca, inputs, request)
    return facts


def _facts_about(data: Data, request: Request) -> dict[str, Any]:
    step_axes = max(1, data.inputs.ndim - 1)  # the last of several axes holds the channels
    facts = {"backend": request.backend, "steps": math.prod(data.inputs.shape[:step_axes])}
    facts |= vars(data.used)
    if request.x.timeline.is_newest_first:
        facts["order"] = "read from the last row, which is the oldest"
    if request.out:
        facts["out"] = str(request.out)
    return facts


def _baseline(reca: "cagpu.ReCA", data: Data, request: Request, warmup: int) -> dict[str, Any]:
    """The facts of the baseline for a score on these data."""
    assert data.targets is not None
    present = None
    if data.used.horizon:
        unmoved = replace(data.used, horizon=None)
        present = read_inputs_and_targets(request.x, request.y or request.x, unmoved).targets
    has_classes = hasattr(reca, "classes_")
    return baseline_of_series(
        data.inputs, data.targets, present, warmup=warmup, has_classes=has_classes
    )


def _write_predictions(reca: "cagpu.ReCA", inputs: Any, request: Request) -> None:
    """Write a row for each row of the inputs' file, in its order, if an --out was given."""
    path = request.out
    if path is None:
        return
    predictions = cagpu.to_numpy(reca.predict(inputs))
    if request.x.timeline.is_newest_first:
        predictions = predictions[::-1]
    write_predictions(path, predictions)
