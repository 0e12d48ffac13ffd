"""Pictures of a sweep's best rows."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from cagpu import plot
from cagpu.arrays import check_int
from cagpu.evolution.functions import recorded
from cagpu.evolution.inputs import Inputs
from cagpu.plot.figures import Axes
from cagpu.rules.resolve import rule
from cagpu.rules.rule import Rule
from cagpu.sweeps.checks import checked_rules
from cagpu.sweeps.jobs import prepare_job
from cagpu.sweeps.plan import Plan
from cagpu_backends.dispatch import backend_named
from cagpu_backends.layout import ceil_div
from cagpu_backends.protocol import Array

# Rows of the space-time picture of a one-dimensional run.
_MOST_FRAMES = 256


def sweep_gallery(
    table: Any,
    by: str,
    *,
    count: int = 12,
    lowest: bool = False,
    rules: Any = None,
    start: Any = None,
    inputs: Inputs = None,
    backend: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Run the best rows by a measure again, and draw each under what reproduces it.

    Parameters
    ----------
    table : pandas.DataFrame
        What `sweep` gave, or some of its rows. Shape, steps and boundary come from its `attrs`.
    by : str
        The column to sort by.
    count : int
        The rows to draw.
    lowest : bool
        Whether the least values are the best.
    rules, start, inputs : optional
        The sweep's own. They are needed if some rules have no notation, if it had a start, and if
        an input was an array.
    backend : {"auto", "numpy", "cupy", "jax"}
    ax : matplotlib Axes, optional
    """
    if by not in table or table[by].isna().all():
        raise ValueError(f"The table has no values of {by!r}; its columns are {list(table)}.")
    options = table.attrs
    if not {"shape", "steps", "boundary"} <= set(options):
        raise ValueError("The table has lost its attrs. Copy them from the one that `sweep` gave.")
    if "start" in table and start is None:
        raise ValueError("The sweep had a start; pass the same start= here.")
    ranked = table.dropna(subset=by).sort_values(by, ascending=lowest, kind="stable")
    given = []
    if rules is not None:
        checked = checked_rules(rules, shapes=[])
        given = list(zip(checked.labels, checked.rules, strict=True))
    pictures, captions = [], []
    for row in ranked.head(check_int("count", count, 1)).to_dict("records"):
        found = _rule_labelled(row["rule"], options, given)
        own_inputs = _inputs_of(row, found, options.get("inputs", {}), inputs or {})
        pictures.append(_run_again(row, found, options, start, own_inputs, backend))
        captions.append(_caption(row, by, [name for name in own_inputs if name in row]))
    return plot.gallery(pictures, captions, ax=ax)


def _run_again(
    row: dict[str, Any],
    found: Rule,
    attrs: dict[str, Any],
    start: Any,
    inputs: Inputs,
    backend: str,
) -> Array:
    """A row's last grid. For one dimension it is the history, and for three the middle slice."""
    shape = tuple(map(int, row["shape"].split("x"))) if "shape" in row else attrs["shape"]
    steps = row.get("generation", attrs["steps"])
    plan = Plan(
        found,
        shape,
        steps,
        densities=row["initial_density"],
        seeds=row["seed"],
        measures="density",
        boundary=attrs["boundary"],
        start=start,
        every=None,
        inputs=inputs,
    )
    plan.draws_by_cell = "draws" not in attrs
    number = list(plan.starts).index(row.get("start", ""))
    every = max(ceil_div(steps, _MOST_FRAMES) if found.ndim == 1 else steps, 1)
    device = backend_named(backend)
    with device.active():
        spec, state = prepare_job(device, plan.job(np.array([number])))
        frames = recorded(spec, state, steps // every + 1, every, progress=True)[:, 0]
    middle = tuple(length // 2 for length in shape[:-2])
    return frames if found.ndim == 1 else frames[-1][middle]


def _inputs_of(
    row: dict[str, Any], found: Rule, known: dict[str, Any], given: Mapping[str, Any]
) -> dict[str, Any]:
    """Those with which a row's rule ran. `known` is what the table has recorded of them."""
    inputs = {}
    for name in found.inputs.keys() & known.keys():
        if known[name] is not None:
            inputs[name] = row[name] if known[name] == "column" else known[name]
        elif name in given:
            inputs[name] = np.asarray(given[name][row[name]]) if name in row else given[name]
        else:
            raise ValueError(f"The sweep had an array as its input {name}; pass the same inputs=.")
    return dict(sorted(inputs.items()))


def _caption(row: dict[str, Any], by: str, inputs: list[str]) -> str:
    name = [row["rule"][i : i + 32] for i in range(0, len(row["rule"]), 32)]
    settings = [", ".join(f"{each} {row[each]:g}" for each in inputs)] if inputs else []
    origin = f"{row.get('start', '')} seed {row['seed']}, density {row['initial_density']:g}"
    return "\n".join([*name, *settings, origin.strip(), f"{by} {row[by]:.4g}"])


def _rule_labelled(label: str, attrs: dict[str, Any], given: list[tuple[str, Rule | str]]) -> Rule:
    """The rule that ran under a label: by the table's own record, or else among those `given`."""
    if notation := attrs.get("rules", {}).get(label):
        return rule(notation)
    if len(matches := {rule(each) for name, each in given if name == label}) == 1:
        return matches.pop()
    if matches:
        raise ValueError(f"Several rules are called {label!r}. Give the sweep a mapping of rules.")
    # A table of format 1 has no record, so only a label that is a canonical notation is trusted.
    with suppress(ValueError):
        if label not in attrs.get("rules", {}) and (found := rule(label)).notation == label:
            return found
    raise ValueError(f"The table does not say which rule {label!r} is; pass the sweep's rules=.")
