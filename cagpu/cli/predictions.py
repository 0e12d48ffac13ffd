"""The predictions of `cagpu reservoir`: their file, and the baselines that stand beside a score."""

import csv
import io
import re
from pathlib import Path
from typing import Any

import numpy as np

from cagpu.outputs import writing

# Text that a spreadsheet would run. Classes such as + and -ve are left as they are.
_FORMULA = re.compile(r"[=@].|[-+].*[(|!]", re.DOTALL)


def write_predictions(path: Path, predictions: np.ndarray) -> None:
    """Write numbers or classes, as .npy or with a row of CSV for each."""
    is_csv = path.suffix.lower() == ".csv"
    is_text = predictions.dtype.kind not in "biuf"
    if is_csv and predictions.ndim > 2:
        raise ValueError(f"{path}: CSV holds a table, unlike these predictions. Write .npy.")
    with writing(path) as file:
        if not is_csv:
            np.save(file, predictions)
        elif is_text:
            file.write(_csv_of(predictions.astype(str)).encode())
        else:
            np.savetxt(file, predictions, fmt="%.17g", delimiter=",")


def _csv_of(texts: np.ndarray) -> str:
    """A table of text, with an apostrophe before what would pass for a formula."""
    rows = texts.reshape(len(texts), -1).tolist()
    safe = ([f"'{text}" if _FORMULA.match(text) else text for text in row] for row in rows)
    buffer = io.StringIO()
    csv.writer(buffer, lineterminator="\n").writerows(safe)
    return buffer.getvalue()


def commonest_class(classes: np.ndarray) -> dict[str, Any]:
    """The facts of the baseline that always gives the commonest of some classes."""
    _, counts = np.unique(classes, return_counts=True)
    return {"baseline": "the commonest class", "baseline_score": float(counts.max() / counts.sum())}


def baseline_of_series(
    inputs: np.ndarray,
    targets: np.ndarray,
    present: np.ndarray | None,
    *,
    warmup: int,
    has_classes: bool,
) -> dict[str, Any]:
    """The facts of the simplest answer to some targets, scored on the steps that a model is.

    `present` has the targets' own values at the steps of the inputs, if they lie ahead of those.
    """
    import pandas as pd

    from cagpu.reservoir.sequences import sequences_of
    from cagpu.reservoir.targets import mean_r_squared, targets_of

    sequences = sequences_of(inputs)
    table, _ = targets_of(targets, sequences, warmup=warmup, are_labels=has_classes)
    if has_classes:
        return commonest_class(table[~np.isnan(table[:, 0])].argmax(axis=1))
    means = np.nanmean(table, axis=0)
    name, answers = "the mean", np.broadcast_to(means, table.shape)
    if present is not None:
        latest = pd.DataFrame(present.reshape(table.shape).astype(float)).ffill().to_numpy()
        name, answers = "no change", np.where(np.isnan(latest), means, latest)
    return {"baseline": name, "baseline_score": mean_r_squared(answers, table)}
