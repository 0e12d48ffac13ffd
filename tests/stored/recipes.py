"""How the files in `tests/fixtures` were made: with the public interface alone.

`python -m tests.stored.recipes FOLDER SUFFIX` writes them again. Do that once for each new format
version, with that version's number as the suffix, and never over an existing fixture.
"""

import sys
from pathlib import Path

import numpy as np

import cagpu as ca

SAVED_AT, CHECKED_AT = 3, 7
SWEEP = {"shape": (8, 12), "steps": 4, "seeds": (1, 2)}
SWEEP_OF_INPUTS = {"rules": ["ising", "life,noise=0.1"], "inputs": {"T": [1.5, 3]}}
# Fourteen states on five cells have too many patterns for a flat table, so this becomes a tree.
_DRIFT = """@RULE Drift
@TABLE
n_states:14
neighborhood:vonNeumann
symmetries:none
var a={0,1,2,3,4,5,6,7,8,9,10,11,12,13}
var b={a}
var c={a}
var d={a}
var odd={1,3,5,7,9,11,13}
a,odd,b,c,d,b
a,b,c,odd,d,odd
@COLORS
1 10 20 30
"""


def made_rules(folder):
    """Rules that users build themselves, none of which a plain notation describes."""
    (folder / "Drift.rule").write_text(_DRIFT)
    cross = np.zeros((5, 5), int)
    cross[2], cross[:, 2], cross[2, 2] = 1, 1, 0
    return {
        "table": ca.Rule.from_table([(0, 2), (0, 0), (1, -1)], [0, 1, 1, 0, 1, 0, 0, 1]),
        "sums": ca.Rule.from_sums(cross, [np.arange(9) == 3, np.arange(9) % 3 == 2]),
        "matches": ca.rule("cyclic,states=3"),
        "tree": ca.rule(folder / "Drift.rule"),
        "blocks": ca.rule("critters,noise=0.1"),
        "odds": ca.rule("forest-fire,growth=0.3,lightning=0.1"),
        "chances": ca.rule("life,async=0.8,noise=0.05"),
        "second-order": ca.rule("life,order=-2"),
    }


def identified_rules():
    """Rules that only `identify` makes: on labels, on a census, and on rates."""
    chance = np.random.default_rng(0)
    life = ca.history(ca.random_grid((40, 40), seed=1), "life,noise=0.1", 6, seed=1)
    maps = [chance.integers(6, size=(120, 120))]
    votes = [chance.integers(3, size=(120, 120))]
    for _ in range(4):
        around = np.array([np.roll(maps[-1], n, axis) for n in (1, -1) for axis in (0, 1)])
        copied = np.take_along_axis(around, chance.integers(4, size=(1, 120, 120)), 0)[0]
        maps.append(np.where(chance.random((120, 120)) < 0.05, copied, maps[-1]))
        around = np.array([np.roll(votes[-1], n, axis) for n in (1, -1) for axis in (0, 1)])
        counts = [(around == state).sum(axis=0) for state in range(3)]
        votes.append((votes[-1] + counts[1] * counts[2] + (counts[0] == 2)) % 3)
    return {
        "labels": ca.identify(np.array([2, 7])[life], radius=1).stochastic_rule,
        "census": ca.identify(np.array(votes), radius=1).rule,
        "rates": ca.identify(np.array(maps), radius=1).stochastic_rule,
    }


def step_of_every_kind(x, rng, generation, position, weights, level, p=0.3):
    total = ca.neighbour_sum(x == 1) + ca.neighbour_sum(x, weights) / weights.sum()
    new = np.array([1, 2, 0])[x]
    new[total * np.array([p, 2 * p, 1])[x] > level] += 1
    noise = np.roll(rng.random(x.shape), 1, 0) < p
    is_on_wall = (position[1] == x.shape[1] - 1) & (generation % 2 == np.int8(0))
    kicks = rng.integers(3, size=x.shape) * (rng.normal(size=x.shape) > 1)
    return np.where(noise | is_on_wall, x.astype(np.uint8), new + kicks) % 3


def runs_with_inputs():
    """Rules, with their inputs, that only format 2 and later can hold. Most draw by planes."""
    inputs = {"weights": np.array([[1, 2, 1]]), "level": np.arange(12)[None] / 4}
    return {
        "step": (ca.Rule.from_step(step_of_every_kind, states=3), inputs),
        "ising": (ca.rule("ising"), {"T": 3}),
        "planes": (ca.rule("brian's brain,async=0.8,noise=0.1"), {}),
        "fire": (ca.rule("forest-fire,growth=0.3,lightning=0.1"), {}),
    }


def write_runs_with_inputs(folder, suffix):
    for name, (rule, inputs) in runs_with_inputs().items():
        sim = ca.Simulation(first_grid(rule), rule, seed=5, inputs=inputs).advance(SAVED_AT)
        later = ca.evolve(first_grid(rule), rule, CHECKED_AT, seed=5, inputs=inputs)
        sim.notes = {"later": later.tolist(), "rule": str(rule), "offsets": rule.offsets}
        sim.save(folder / f"rules-{suffix}" / f"{name}.npz")
    ca.sweep(**SWEEP_OF_INPUTS, **SWEEP, out=folder / f"sweep-inputs-{suffix}")


def first_grid(rule):
    return ca.random_grid(SWEEP["shape"], states=rule.states, seed=5)


def top_row(grid):
    return float(np.count_nonzero(grid[0]))


def reservoir_data():
    x = np.sin(np.arange(60) * 0.7)
    return x[:-1], x[1:]


def write_real_reservoirs(folder, suffix):
    """A model of each recipe for real data, beside its scores. They began with version 2."""
    x, y = reservoir_data()
    margins = ca.ReCA(mappings=1, width=12, ridge=0.1, seed=0).fit(x, np.square(y))
    margins.save(folder / f"reservoir-margins-{suffix}.npz")
    np.save(folder / f"reservoir-margins-{suffix}.npy", margins.predict(x))
    pooled = ca.ReCAClassifier(cells=12, seed=0).fit(np.split(x, [9, 30, 44]), list("abca"))
    pooled.save(folder / f"reservoir-pooled-{suffix}.npz")
    np.save(folder / f"reservoir-pooled-{suffix}.npy", pooled.decision_function([x, y[:20]]))


def write(folder, suffix):
    """Each file also holds, or lies beside, what the version that wrote it made of it."""
    runs = folder / f"rules-{suffix}"
    runs.mkdir()
    rules = made_rules(runs) | identified_rules()
    (runs / "Drift.rule").unlink()
    for name, rule in rules.items():
        sim = ca.Simulation(first_grid(rule), rule, seed=5).advance(SAVED_AT)
        later = ca.evolve(first_grid(rule), rule, CHECKED_AT, seed=5)
        sim.notes = {"later": later.tolist(), "rule": str(rule), "offsets": rule.offsets}
        sim.save(runs / f"{name}.npz")
    ca.sweep(list(rules.values()), **SWEEP, out=folder / f"sweep-rules-{suffix}")
    write_runs_with_inputs(folder, suffix)
    measures = ["density", top_row]
    ca.sweep({"mine": "life"}, **SWEEP, measures=measures, out=folder / f"sweep-measure-{suffix}")
    ca.write_rule(folder / f"rule-{suffix}.npz", rules["labels"])
    x, y = reservoir_data()
    far = ca.Rule.from_table([-9, 0, 1], [0, 1, 1, 0, 1, 0, 0, 1])
    model = ca.ReCA([far, 90], 2, 2, 10, layers=2, memory_rule=far, seed=0).fit(x, y)
    model.save(folder / f"reservoir-rules-{suffix}.npz")
    np.save(folder / f"reservoir-rules-{suffix}.npy", model.predict(x))
    write_real_reservoirs(folder, suffix)
    grid = first_grid(rules["matches"])
    ca.plot.export(
        folder / f"picture-{suffix}.png", grid, scale=3, palette=["white", "red", "navy"]
    )


if __name__ == "__main__":
    write(Path(sys.argv[1]), sys.argv[2])
