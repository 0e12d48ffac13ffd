"""The jobs of `cagpu reservoir` for a classifier, whose files have a row for each sequence."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import cagpu
from cagpu.cli.labelled import SequenceTable, span_of
from cagpu.cli.predictions import commonest_class, write_predictions
from cagpu.files import naming
from cagpu.patterns.reading import kind_of, read_npy
from cagpu.patterns.series import Dialect, Label

_CHOOSE_STEPS = (
    "Choose the steps, such as --columns 2: for all from the second, or --columns 1: for all."
)


@dataclass(frozen=True, kw_only=True)
class Request:
    """The files that a classifier is to work on, and the options that say how."""

    x: Path
    y: Path | None
    dialect: Dialect
    columns: list[str] | None
    targets: list[str] | None
    out: Path | None
    backend: str


@dataclass(frozen=True)
class _Data:
    """Sequences, any classes, and what a model keeps to find them in other tables."""

    sequences: np.ndarray
    classes: np.ndarray | None
    notes: dict[str, Any]


def fit(model: "cagpu.ReCAClassifier", request: Request) -> dict[str, Any]:
    """Fit a classifier, and return the facts to report."""
    data = _read(request, {}, wants_classes=True, as_text=False)
    assert data.classes is not None
    sequences = cagpu.asarray(data.sequences, request.backend)
    model.fit(sequences, data.classes)
    model.notes = data.notes | {
        "steps": data.sequences.shape[1],
        "is_ragged": bool(np.isnan(data.sequences).any()),
    }
    if request.out:
        write_predictions(request.out, cagpu.to_numpy(model.predict(sequences)))
    return _facts_about(data, request) | {
        "classes": len(model.classes_),
        "ridge": model.ridge_,
        "held_out_score": getattr(model, "held_out_score_", None),
        **commonest_class(data.classes),
    }


def apply(model: "cagpu.ReCAClassifier", request: Request, *, score: bool) -> dict[str, Any]:
    """Score or predict with a saved classifier, and return the facts to report."""
    as_text = model.classes_.dtype.kind in "US"
    data = _read(request, model.notes, wants_classes=score, as_text=as_text)
    sequences = cagpu.asarray(data.sequences, request.backend)
    facts = _facts_about(data, request)
    if data.classes is not None:
        facts["score"] = model.score(sequences, data.classes)
        facts |= commonest_class(data.classes)
    if request.out:
        write_predictions(request.out, cagpu.to_numpy(model.predict(sequences)))
    return facts


def _facts_about(data: _Data, request: Request) -> dict[str, Any]:
    columns = data.notes.get("columns")
    return {
        "backend": request.backend,
        "sequences": len(data.sequences),
        "columns": columns and span_of(columns),
        "targets": data.notes.get("class_column"),
        "out": request.out and str(request.out),
    }


def _read(request: Request, fitted: dict[str, Any], *, wants_classes: bool, as_text: bool) -> _Data:
    """Read the files. What the options leave open follows the notes of a `fitted` model."""
    if request.targets and len(request.targets) > 1:
        raise ValueError(f"--targets is {','.join(request.targets)}; give one column of classes.")
    if kind_of(request.x) == "npy":
        data = _read_array(request, wants_classes=wants_classes)
    else:
        data = _read_table(request, fitted, wants_classes=wants_classes, as_text=as_text)
    if not request.y:
        return data
    classes = _read_classes(request, request.y, len(data.sequences), as_text=as_text)
    if len(classes) != len(data.sequences):
        raise ValueError(
            f"{request.x} has {len(data.sequences):,} sequences, but {request.y} has "
            f"{len(classes):,} classes."
        )
    return _Data(data.sequences, classes, data.notes)


def _read_array(request: Request, *, wants_classes: bool) -> _Data:
    if request.columns or (wants_classes and not request.y):
        raise ValueError(
            f"{request.x}: only a table has columns to choose from. Give the classes of an array "
            "as a second file."
        )
    with naming(request.x):
        return _Data(np.atleast_1d(read_npy(request.x)), classes=None, notes={})


def _read_classes(request: Request, path: Path, count: int, *, as_text: bool) -> np.ndarray:
    """The classes of `count` sequences, from a file of their own."""
    if kind_of(path) == "npy":
        if request.targets:
            raise ValueError(f"{path}: only a table has columns to choose from.")
        with naming(path):
            classes = np.atleast_1d(read_npy(path))
        return classes[:, 0] if classes.shape[1:] == (1,) else classes
    table = SequenceTable(path, request.dialect, expected_rows=count)
    return table.classes(_class_column(table, request.targets, {}), as_text=as_text)


def _read_table(
    request: Request, fitted: dict[str, Any], *, wants_classes: bool, as_text: bool
) -> _Data:
    table = SequenceTable(request.x, request.dialect)
    has_classes = wants_classes and not request.y
    chosen = request.columns or fitted.get("chosen")
    class_column = None
    if has_classes:
        class_column = _class_column(table, request.targets, fitted)
    elif not chosen:
        class_column = _unwanted_class_column(table, fitted)

    columns = table.columns_of(chosen) if chosen else table.number_columns()
    columns = [column for column in columns if column != class_column]
    if table.has_names and fitted.get("has_names") and not request.columns:
        columns = _in_fitted_order(table, columns, fitted["columns"])
    if not request.columns:
        _require_fitted_length(table, columns, fitted)
    sequences = table.sequences(columns)
    classes = None
    if has_classes and class_column is not None:
        classes = table.classes(class_column, as_text=as_text)
    notes = {
        "has_names": table.has_names,
        "chosen": chosen,
        "columns": [table.labels[column] for column in columns],
        "class_column": None if class_column is None else table.labels[class_column],
        "class_number": None if class_column is None else class_column + 1,
        "table_width": len(table.labels),
    }
    return _Data(sequences, classes, notes)


def _class_column(table: SequenceTable, given: list[str] | None, fitted: dict[str, Any]) -> int:
    """The column of classes: the one that is given, or that of the fit, or else the evident one."""
    if given:
        return table.column_of(given[0])
    label = fitted.get("class_column")
    if table.has_names and isinstance(label, str):
        return table.column_of(label)
    column = _class_column_by_place(table, fitted)
    return table.evident_class_column() if column is None else column


def _class_column_by_place(table: SequenceTable, fitted: dict[str, Any]) -> int | None:
    """Where the fit had its classes, if that is the same place in this table."""
    number = fitted.get("class_number")
    if number and (number == 1 or len(table.labels) == fitted["table_width"]):
        return int(number) - 1
    return None


def _unwanted_class_column(table: SequenceTable, fitted: dict[str, Any]) -> int | None:
    """The fit's column of classes if it is in this table too, where it must not pass for a step."""
    label = fitted.get("class_column")
    if label is None:
        return None
    if table.has_names and isinstance(label, str):
        names = [str(each).casefold() for each in table.labels]
        return table.column_of(label) if label.casefold() in names else None

    column = _class_column_by_place(table, fitted)
    numeric = table.number_columns()
    if column is not None and column not in numeric:  # text is no step in any case
        return None
    if fitted["is_ragged"]:
        raise ValueError(
            f"{table.path}: a column may hold classes, as one did in the fit, or be a step. "
            f"{_CHOOSE_STEPS}"
        )
    return column if len(numeric) == fitted["steps"] + 1 else None


def _require_fitted_length(
    table: SequenceTable, columns: list[int], fitted: dict[str, Any]
) -> None:
    """Refuse a column too many or too few, unless the fit had sequences of several lengths."""
    steps = fitted.get("steps")
    if steps and not fitted["is_ragged"] and len(columns) != steps:
        raise ValueError(
            f"{table.path} has {len(columns)} columns of numbers, but the model was fitted on "
            f"{steps} steps. {_CHOOSE_STEPS}"
        )


def _in_fitted_order(table: SequenceTable, columns: list[int], fitted: list[Label]) -> list[int]:
    """Order named columns as in the fit. Longer or shorter sequences must begin with its names."""
    own = [str(table.labels[column]).casefold() for column in columns]
    wanted = [str(label).casefold() for label in fitted]
    shared = min(len(own), len(wanted))
    if own[:shared] == wanted[:shared]:
        return columns
    if sorted(own) == sorted(set(wanted)):
        return [columns[own.index(name)] for name in wanted]
    raise ValueError(
        f"{table.path} has the columns {span_of([table.labels[each] for each in columns])}, but "
        f"the model was fitted on {span_of(fitted)}. Choose its steps with --columns."
    )
