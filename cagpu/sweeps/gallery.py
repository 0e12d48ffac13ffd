"""Pictures of a sweep's best rows."""

from contextlib import suppress
from typing import Any

import numpy as np

from cagpu import plot
from cagpu.arrays import check_int
from cagpu.evolution.functions import evolve, history
from cagpu.plot.figures import Axes
from cagpu.rules.resolve import rule
from cagpu.rules.rule import Rule
from cagpu.sweeps.jobs import prepare_job
from cagpu.sweeps.plan import Plan, checked_rules
from cagpu_backends.dispatch import backend_named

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
    backend: str = "auto",
    ax: Axes | None = None,
) -> Axes:
    """Run the best rows by a measure again, and draw each under what reproduces it.

    Pass the sweep's `rules` if some have no notation, and its `start` if it had
    one. Shape, steps and boundary come from the table's `attrs`.
    """
    if by not in table or table[by].isna().all():
        raise ValueError(f"The table has no values of {by!r}; its columns are {list(table)}.")
    options = table.attrs
    if not {"shape", "steps", "boundary"} <= set(options):
        raise ValueError("The table has lost its attrs. Copy them from the one that `sweep` gave.")
    if "start" in table and start is None:
        raise ValueError("The sweep had a start; pass the same start= here.")
    best = (
        table.dropna(subset=by)
        .sort_values(by, ascending=lowest, kind="stable")
        .head(check_int("count", count, 1))
    )
    grids, labels, device = [], [], backend_named(backend)
    given = [] if rules is None else list(zip(*checked_rules(rules, [])[:2], strict=True))
    for row in best.to_dict("records"):
        found = _rule_labelled(row["rule"], options, given)
        shape = tuple(map(int, row["shape"].split("x"))) if "shape" in row else options["shape"]
        steps, seed = row.get("generation", options["steps"]), row["seed"]
        plan = Plan(
            found,
            shape,
            steps,
            row["initial_density"],
            seed,
            "density",
            options["boundary"],
            start,
            None,
        )
        job = plan.job(np.array([list(plan.starts).index(row.get("start", ""))]))
        (first,) = prepare_job(device, job)[1].cells.read_all()
        run = {"boundary": plan.boundary, "seed": seed}
        if found.ndim == 1:
            grids.append(
                history(first, found, steps, every=-(-max(steps, 1) // _MOST_FRAMES), **run)
            )
        else:
            grids.append(evolve(first, found, steps, **run)[tuple(n // 2 for n in job.shape[:-2])])
        name = "\n".join(row["rule"][i : i + 32] for i in range(0, len(row["rule"]), 32))
        origin = f"{row.get('start', '')} seed {seed}, density {row['initial_density']:g}".strip()
        labels.append(f"{name}\n{origin}\n{by} {row[by]:.4g}")
    return plot.gallery(grids, labels, ax=ax)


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
