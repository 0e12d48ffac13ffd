"""Every call that takes an array works on its device, whichever device is current."""

import dataclasses
import inspect

import numpy as np
import pytest

import cagpu as ca
from cagpu_backends.dispatch import backend_named, backend_of
from tests import reference
from tests.grids import naive_life, soup

GRID = soup((12, 12))
GRIDS = soup((2, 12, 12), seed=1)
FRAMES = np.stack([naive_life(soup((24, 24)), steps) for steps in range(4)])
SERIES = soup((60, 1), seed=2)
DELAYED = np.roll(SERIES, 1)
WAVE = np.sin(np.arange(60, dtype=np.float32) ** 1.5)
WAVES = WAVE.reshape(4, 15)
LINE = [(-1,), (0,), (1,)]
# The names under which public functions take arrays.
ARRAY_PARAMETERS = {
    *("grid", "grids", "cells", "frames", "frozen", "before", "source", "start", "scores"),
    *("x", "history", "predictions", "task", "kernel", "inputs"),
}


def model():
    return ca.ReCA(90, 2, 1, 8, seed=0)


def fitted(on):
    return model().fit(on(SERIES), on(DELAYED))


def classifier(on):
    return ca.ReCAClassifier(cells=16, seed=0).fit(on(WAVES), on([0, 1, 0, 1]))


def simulation(on):
    return ca.Simulation(on(GRID), "life", frozen=on(GRIDS[0]))


def search(on):
    return ca.diffusion_search(on(GRID), iterations=3, seed=1)


def edited(on):
    run = simulation(on)
    run.grid = on(GRIDS[1])
    return run.advance(1).grid


def saved_and_loaded(on):
    simulation(on).save("run.npz")
    return ca.to_numpy(ca.Simulation.load("run.npz", backend="numpy").grid)


def written_and_read(on):
    ca.write_pattern("grid.rle", on(GRID), rule="life")
    return ca.read_pattern("grid.rle").cells


def exported(on):
    ca.plot.export("grid.png", on(GRID))
    return ca.read_pattern("grid.png").cells


def drawn(axes):
    """The pixels of a picture."""
    return np.asarray(np.ravel(axes)[0].figure.axes[0].images[0].get_array())


def success_rates(on):
    task = on(SERIES), on(SERIES)
    options = {"width": 8, "backend": backend_of(*task).name, "progress": False}
    return ca.tasks.success_rates(90, [(2, 1)], 2, task=task, **options).solved.tolist()


def sweep(on):
    return ca.sweep(["life"], GRID.shape, 2, start=on(GRID), measures=["density"], progress=False)


# Each is given `on`, which puts an array on a device. A key starts with the name that it tests.
CALLS = {
    "asarray": lambda on: ca.asarray(on(GRID), backend_of(on(GRID)).name).shape,
    "to_numpy": lambda on: ca.to_numpy(on(GRID).T),
    "evolve": lambda on: ca.evolve(on(GRID).T, "life", 2, frozen=on(GRIDS[0])),
    "history": lambda on: ca.history(on(GRID), "life", 2, frozen=on(GRIDS[0])),
    "write_pattern": written_and_read,
    "Pattern": lambda on: ca.to_numpy(ca.Pattern(on(GRID)).cells),
    "Rule.from_sums": lambda on: ca.evolve(
        SERIES[:, 0], ca.Rule.from_sums(on([1, 0, 1]), on([[0, 1, 0]] * 2))
    ),
    "Rule.from_table": lambda on: ca.evolve(
        SERIES[:, 0], ca.Rule.from_table(LINE, on(GRID[0, :8]))
    ),
    "Rule.from_step": lambda on: ca.evolve(
        on(GRID),
        ca.Rule.from_step(lambda x, own=on(GRIDS[0]): x ^ own),  # noqa: B008
    ),
    "neighbour_sum": lambda on: ca.neighbour_sum(on(GRIDS), on(GRID[:3, :5])),
    "evolve with inputs": lambda on: ca.evolve(
        on(GRIDS), "sir", 2, seed=1, inputs={"beta": on(GRID / 4), "gamma": on(GRIDS[:, :1, :1])}
    ),
    "Simulation.from_pattern": lambda on: (
        ca.Simulation.from_pattern(ca.Pattern(GRID, "sir"), seed=1, inputs={"beta": on(0.5)})
        .advance(2)
        .grid
    ),
    "Simulation": lambda on: simulation(on).advance(2).grid,
    "Simulation unbounded": lambda on: (
        ca.Simulation(on(GRID), "life", boundary="unbounded").advance(2).grid
    ),
    "Simulation.grid": edited,
    "Simulation.random": lambda on: (
        ca.Simulation.random(GRID.shape, "life", seed=1, backend="numpy", frozen=on(GRID))
        .advance(1)
        .grid
    ),
    "Simulation.save": saved_and_loaded,
    "Simulation.to_pattern": lambda on: simulation(on).to_pattern().cells,
    "Simulation.record": lambda on: list(
        simulation(on).record(["population", "entropy"], 2).values()
    ),
    "Simulation.advance_until": lambda on: simulation(on).advance_until("extinct", 2),
    "Simulation.population": lambda on: simulation(on).population(),
    "Simulation.window": lambda on: simulation(on).window(np.s_[1:5, 2:7]),
    "Simulation.thumbnail": lambda on: simulation(on).thumbnail(4),
    "measures.population": lambda on: ca.measures.population(on(GRIDS).swapaxes(1, 2)),
    "measures.density": lambda on: ca.measures.density(on(GRIDS)),
    "measures.activity": lambda on: ca.measures.activity(on(GRIDS), on(1 - GRIDS)),
    "measures.entropy": lambda on: ca.measures.entropy(on(3 * GRIDS)),
    "measures.block_entropy": lambda on: ca.measures.block_entropy(on(GRIDS)),
    "measures.mean_information_gain": lambda on: ca.measures.mean_information_gain(on(GRIDS)),
    "measures.mutual_information": lambda on: ca.measures.mutual_information(on(GRIDS), on(GRIDS)),
    "measures.compressed_size": lambda on: ca.measures.compressed_size(on(GRIDS)),
    "measures.symmetry": lambda on: ca.measures.symmetry(on(GRIDS)),
    "measures.bounding_box": lambda on: ca.measures.bounding_box(on(GRIDS)),
    "measures.figure_of_merit": lambda on: ca.measures.figure_of_merit(on(GRID), *map(on, GRIDS)),
    "measures.damage": lambda on: ca.measures.damage(on(GRIDS), "life", 2),
    "measures.period": lambda on: ca.measures.period(on(GRIDS[:, :4, :4]), "life", 20),
    "symmetry_map": lambda on: ca.symmetry_map(on(GRID), radius=2),
    "symmetry_group": lambda on: ca.symmetry_group(on(GRID)),
    "find_symmetry": lambda on: ca.find_symmetry(on(GRID), boundary="open"),
    "diffusion_search": search,
    "diffusion_search printed": lambda on: repr(search(on)),
    "Swarm.search": lambda on: ca.Swarm(seed=1).search(on(GRIDS), 2),
    "Swarm.follow": lambda on: list(ca.Swarm(seed=1).follow(on(GRIDS), 2)),
    "identify": lambda on: ca.identify(on(FRAMES), radius=1, mask=on(FRAMES >= 0)).table,
    "identify from lists": lambda on: (
        ca.identify([on(FRAMES), on(FRAMES)], radius=1, ndim=2, mask=[on(FRAMES >= 0)] * 2).table
    ),
    "Identified.odds": lambda on: ca.identify(FRAMES, radius=1).odds(on(GRID)),
    "Identified.forecast": lambda on: ca.identify(FRAMES, radius=1).forecast(on(GRID), seed=1),
    "ReCA.fit": lambda on: fitted(on).coef_,
    "ReCA.predict": lambda on: fitted(on).predict([on(SERIES), on(SERIES[:9])]),
    "ReCA.decision_function": lambda on: (
        model().fit(on(GRIDS[..., :2]), on([0, 1])).decision_function(on(GRIDS[..., :2]))
    ),
    "ReCA.transform": lambda on: fitted(on).transform(on(SERIES)),
    "ReCA.fit_transform": lambda on: model().fit_transform(on(SERIES)),
    "ReCA.score": lambda on: fitted(on).score(on(SERIES), on(DELAYED)),
    "ReCA.forecast": lambda on: fitted(on).forecast(on(SERIES), 1),
    "ReCA.stream": lambda on: fitted(on).stream(on(SERIES)).forecast(1),
    "ReCA.predict with margins": lambda on: (
        ca.ReCA(mappings=1, ridge=1, seed=0).fit(on(WAVE[:-1]), on(WAVE[1:])).predict(on(WAVE))
    ),
    "ReCAClassifier.fit": lambda on: classifier(on).coef_,
    "ReCAClassifier.predict": lambda on: classifier(on).predict(on(WAVES)),
    "ReCAClassifier.decision_function": lambda on: classifier(on).decision_function(on(WAVES)),
    "ReCAClassifier.transform": lambda on: classifier(on).transform(on(WAVES)),
    "ReCAClassifier.score": lambda on: classifier(on).score(on(WAVES), on([0, 1, 1, 1])),
    "Stream.feed": lambda on: fitted(on).stream().feed(on(SERIES)),
    "Stream.step": lambda on: fitted(on).stream().step(on(SERIES[0])),
    "tasks.solved": lambda on: ca.tasks.solved(on(SERIES), on(SERIES)),
    "tasks.nrmse": lambda on: ca.tasks.nrmse(on(SERIES), on(DELAYED)),
    "tasks.success_rates": success_rates,
    "sweep": lambda on: sweep(on).density.tolist(),
    "sweep_gallery": lambda on: drawn(ca.sweep_gallery(sweep(on), "density", start=on(GRID))),
    "plot.grid": lambda on: drawn(ca.plot.grid(on(GRID))),
    "plot.grid of a long row": lambda on: drawn(ca.plot.grid(on(soup((2, 9000))))),
    "plot.grid of a Simulation": lambda on: drawn(ca.plot.grid(simulation(on))),
    "plot.gallery": lambda on: drawn(ca.plot.gallery(on(GRIDS))),
    "plot.slices": lambda on: drawn(ca.plot.slices(on(GRIDS), axis=2, count=2)),
    "plot.space_time": lambda on: drawn(ca.plot.space_time(on(GRID))),
    "plot.animation": lambda on: ca.plot.animation(on(GRIDS))._repr_html_(),
    "plot.export": exported,
    "plot.agents": lambda on: drawn(ca.plot.agents(on(GRID), search(on))),
    "plot.activity": lambda on: ca.plot.activity(search(on)).lines[0].get_ydata(),
    "plot.centres": lambda on: drawn(ca.plot.centres(on(GRID), ca.find_symmetry(GRID))),
    "plot.symmetry_map": lambda on: drawn(ca.plot.symmetry_map(on(ca.symmetry_map(GRID)))),
}


def leaves(result):
    """The arrays and plain values within lists and dataclasses."""
    if dataclasses.is_dataclass(result):
        result = list(vars(result).values())
    if isinstance(result, list | tuple):
        return [leaf for part in result for leaf in leaves(part)]
    return [result]


@pytest.mark.parametrize("name", CALLS)
def test_arrays_stay_on_the_last_device_while_the_first_is_current(
    backend, name, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    devices = backend_named(backend.name).peers()

    def on_last_device(values):
        with devices[-1].active():
            return backend.asarray(values)

    with devices[0].active():
        results = leaves(CALLS[name](on_last_device))

    last = backend_of(on_last_device([0]))
    for actual, expected in zip(results, leaves(CALLS[name](np.array)), strict=True):
        if isinstance(actual, backend.kind):
            assert backend_of(actual) is last
            actual = ca.to_numpy(actual)
        if np.asarray(expected).dtype.kind == "f":
            np.testing.assert_allclose(actual, expected, atol=1e-5)
        else:
            np.testing.assert_array_equal(actual, expected)


def test_every_public_call_that_takes_an_array_is_tried():
    things = dict(reference.members(ca))
    for name, owner in list(things.items()):
        if not inspect.isfunction(owner):
            things |= {f"{name}.{own}": each for own, each in reference.members(owner)}
    taking_arrays = {
        name
        for name, thing in things.items()
        if callable(thing) and ARRAY_PARAMETERS & set(inspect.signature(thing).parameters)
    }
    assert "evolve" in taking_arrays
    # The first takes only NumPy's arrays, and the `cells` of the second is a number.
    assert taking_arrays - set(CALLS) == {"Pattern.of_run", "ReCAClassifier"}
