"""Evolution: beside its peers, by family of rule, and through each way of calling it."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
from scipy import signal

import cagpu as ca
from bench import peers
from bench.timing import (
    check,
    duration,
    heading,
    in_new_process,
    rate,
    row,
    seconds,
    steps_per_second,
    yardstick,
)
from cagpu.evolution.bound import bound_rules
from cagpu.rules.convolution import convolve_step
from cagpu.rules.neighbourhoods import weights_of
from cagpu_backends.convention import stencil_scalars
from cagpu_backends.dispatch import backend_of

CROSS = [(0, 0), (-1, 0), (0, -1), (0, 1), (1, 0)]
TABLE = ca.Rule.from_table(CROSS, np.random.default_rng(0).integers(0, 8, 8**5), 8)
LIFE_LIKE = [f"B{n % 8 + 1}/S{n // 8 % 9}{n // 72 % 9}" for n in range(1000)]
# Name, rule, shape, and the goal on a CPU as a percentage of the yardstick.
FAMILIES = [
    *(
        ("Life", "life", shape, 70)
        for shape in [(1024,) * 2, (4096,) * 2, (16384,) * 2, (2000, 3001)]
    ),
    ("elementary", 110, (6_002_000,), 70),
    ("Life-like", "B1368/S02457", (2000, 3001), 45),
    ("hexagonal", "B2/S34H", (2000, 3001), None),
    ("Life, a batch", "life", (2000, 48, 48), 35),
    ("1,000 Life-like rules", LIFE_LIKE, (128, 128), None),
    ("four-state Generations", "345/2/4", (2000, 3001), 20),
    ("3-D, 26 neighbours", "3D4,5/5", (256, 256, 256), 12),
    ("3-D, 26 neighbours", "3D4,5/5", (150, 201, 199), 12),
    ("Hensel", "B2ek3-ajny4ajqr5a/S02ack3ackny4aq5y", (2000, 3001), 6),
    ("MAP", "MAP" + "kRY3fhZofugWaH7oaIDo9zQ2xw1Lc+Ab4Te/uP5Vs8G" * 2, (2000, 3001), None),
    ("Larger than Life, radius 7", "R7,C0,M1,S65..114,B65..95,NM", (2000, 3001), 1),
    ("the same, circular", "R7,C0,M1,S65..114,B65..95,NC", (2000, 3001), 1),
    ("radius 50", "R50,C0,M1,S3000..5500,B3000..4000,NM", (2000, 3001), 1),
    ("the same, circular", "R50,C0,M1,S2400..4300,B2400..3100,NC", (2000, 3001), None),
    ("radius 500", "R500,C0,M1,S300000..550000,B300000..400000,NM", (4000, 4001), None),
    ("Life with noise", "life,noise=0.01", (2000, 3001), 4),
    ("Domany-Kinzel", "domany-kinzel,p1=0.8", (6_002_000,), 3),
    ("Ising", "ising", (2000, 3000), 3),
    ("forest fire", "forest-fire", (2000, 3001), None),
    ("eight-state table", TABLE, (2000, 3001), 0.3),
    ("three-state totalistic, 1-D", "code=777,k=3", (6_002_000,), None),
    ("WireWorld", "wireworld", (2000, 3001), None),
    ("32-state cyclic", "cyclic,states=32", (2000, 3001), None),
    ("Critters", "critters", (2000, 3002), None),
    ("second-order Life", "life,order=2", (2000, 3001), None),
]
# Goals on an H100, in T updates a second.
GPU_GOALS = [
    ("life", 65536, 25),
    ("life", 16384, 13),
    ("brian's brain", 16384, 8.5),
    ("wireworld", 16384, 8.5),
    ("cyclic,states=32", 16384, 3),
]


def advancing(sim):
    def advance(steps):
        sim.advance(steps, progress=False)._universe.wait()

    return advance


def checked_rate(shape, rule, backend):
    """Check a corner of a soup against the convolution form, then time the soup."""
    sim = ca.Simulation.random(shape, rule, seed=1, backend=backend)
    first = sim.rule[0] if isinstance(sim.rule, list) else sim.rule
    reach, space = max(first.reach), sim.shape[-first.ndim :]
    steps = 9 if reach < 9 else 1
    corner = (slice(0, 1), *(slice(0, min(n, 2 * steps * reach + 40)) for n in space))
    cells = ca.to_numpy(sim._universe.state().cells.read(corner))
    numbers = stencil_scalars(seed=1, generation=0, origin=[0] * first.ndim, lengths=space)
    place = backend_of().scalars(numbers)
    update = bound_rules(replace(sim._universe.spec, rules=[first]), space)[0].updates[0]
    for step in range(steps):
        if reach > 20:  # the convolution form would take minutes
            weights = weights_of(update.lookup.neighbourhood, first.ndim)
            sums = signal.fftconvolve(cells[0].astype(float), weights, "same").round().astype(int)
            cells = update.lookup.table[cells, sums]
        else:
            cells = convolve_step(backend_of(), update, cells, sim.boundary, place, step)
    inside = (0, *[slice(steps * reach, -steps * reach)] * first.ndim)
    sim.advance(steps)
    check(sim._universe.state().cells.read(corner)[inside], cells[inside])
    return np.prod(sim.shape) * steps_per_second(advancing(sim))


def life(backend):
    columns = [*peers.INSTALLED, *["bgolly"] * peers.HAS_BGOLLY]
    heading(
        "Life on a torus, in cell updates a second", "side", "cagpu", *columns, "lead over the best"
    )
    for side in (128, 1024, 4096, 16384):
        cells = ca.random_grid((side, side), seed=1, backend="numpy")
        expected, rates = ca.evolve(ca.asarray(cells, backend), "life", 2), []
        for peer, longest in peers.INSTALLED.values():
            rates.append(None)
            if side <= longest:
                advance = peer(cells)
                check(advance(2), expected)
                rates[-1] = side**2 * steps_per_second(advance)
        if peers.HAS_BGOLLY:
            rates.append(None)
            if 1024 <= side <= 4096:
                population, taken = peers.bgolly(cells, 200)
                check(population, ca.evolve(cells, "life", 200).sum())
                rates[-1] = side**2 * 200 / taken
        own = checked_rate((side, side), "life", backend)
        row(side, rate(own), *map(rate, rates), f"{own / max(filter(None, rates)):.0f}x")


def families(backend):
    heading(
        "Simulation.advance on dense soups", "work", "shape", "rate", "of the yardstick", "goal"
    )
    reference = yardstick() if backend == "numpy" else None
    for name, rule, shape, goal in FAMILIES:
        own = checked_rate(shape, rule, backend)
        square = len(shape) == 2 and shape[0] == shape[1] >= 1024
        share = (
            f"{100 * own / (yardstick(shape[0]) if square else reference):.3g}%"
            if reference
            else ""
        )
        row(
            name,
            " x ".join(map(str, shape)),
            rate(own),
            share,
            f"{goal}%" if goal and reference else "",
        )
    print(f"\nThe yardstick at 4096²: {rate(reference)}." if reference else "")


def large(backend):
    heading("Large grids", "rule", "side", "rate", "goal on an H100")
    for rule, side, goal in GPU_GOALS:
        row(rule, side, rate(checked_rate((side, side), rule, backend)), f"{goal} T")
    if backend == "numpy":
        tracemalloc.start()
        ca.Simulation.random((65536, 65536), "life", backend=backend).advance(10).population()
        print(
            f"\nPeak memory of Life at 65536²: {tracemalloc.get_traced_memory()[1] / 2**29:.2f} "
            "bits a cell."
        )
        tracemalloc.stop()


def calls(backend):
    heading("Whole calls", "call", "time", "beside", "its time", "ratio")

    def compare(name, own, other_name, other):
        row(name, duration(own), other_name, duration(other), f"{other / own:.2f}")

    for side in (32, 256, 4096):
        host = ca.random_grid((side, side), seed=1, backend="numpy")
        cells = ca.asarray(host, backend)
        check(ca.evolve(cells, "life"), peers.roll_step(host))
        own = seconds(lambda: ca.evolve(cells, "life"))
        other = seconds(lambda: peers.roll_step(host))
        compare(f"evolve, one step of {side}²", own, "NumPy roll", other)
    for rule, shape, steps in (
        ("life", (1024, 1024), 200),
        ("life", (64, 64), 20_000),
        (110, (1000,), 100_000),
    ):
        cells = ca.random_grid(shape, seed=1, backend=backend)
        check(ca.history(cells, rule, steps)[-1], ca.evolve(cells, rule, steps))
        own = seconds(lambda: ca.history(cells, rule, steps))
        other = seconds(lambda: backend_of(cells).xp.ones((steps + 1, *shape), np.uint8))
        compare(f"history, {steps:,} steps of {shape}", own, "filling its output", other)
    if backend == "jax":
        import jax

        host = ca.random_grid((4096, 4096), seed=1, backend="numpy")
        cells = ca.asarray(host, "jax")
        jitted = jax.jit(lambda g: ca.evolve(g, "life", 100))
        peer = peers.jitted_jax(host)
        check(jitted(cells), peer(100))
        compare(
            "evolve in jit, 100 steps of 4096²",
            seconds(lambda: jitted(cells)),
            "jitted JAX",
            seconds(lambda: peer(100)),
        )
    timed = "import time; {}; t = time.perf_counter(); {}; print(time.perf_counter() - t)".format
    imports = (in_new_process(timed("pass", f"import {name}")) for name in ("cagpu", "numpy"))
    compare("import cagpu", next(imports), "import numpy", next(imports))
    prepared = f"import cagpu as ca; g = ca.asarray([[0] * 512] * 512, {backend!r})"
    row(
        "the first rule of a process",
        duration(in_new_process(timed(prepared, "ca.evolve(g, 'life')"))),
        "",
        "",
        "",
    )
    cells, times = ca.asarray(np.zeros((512, 512), np.uint8), backend), []
    for rule in (
        "B35/S1268",
        "B2ek3-aj/S02ack4aq",
        "35/27/9",
        "R7,C0,M1,S60..110,B60..90,NM",
        "B3/S2,noise=0.1",
    ):
        start = time.perf_counter()
        ca.to_numpy(ca.evolve(cells, rule))
        times.append(time.perf_counter() - start)
    row("a further rule, the slowest of five families", duration(max(times)), "", "", "")


def watching(backend):
    heading("Watching 2,000 steps of Life", "shape", "advance", "population", "activity")
    for shape in ((32, 32), (512, 512), (2048, 2048), (256, 32, 32)):
        sim = ca.Simulation.random(shape, "life", seed=1, backend=backend)
        check(sim.record("population", 9)["population"][-1], ca.measures.population(sim.grid))
        plain = seconds(lambda: advancing(sim)(2000))
        times = [seconds(lambda: sim.record(name, 2000)) for name in ("population", "activity")]
        row(" x ".join(map(str, shape)), duration(plain), *(f"{t / plain:.1f}x" for t in times))

    counts = (10_000, 100_000, 1_000_000)
    heading("Each way of watching, by its steps", "call", *(f"{count:,}" for count in counts))
    ring = ca.random_grid(1000, seed=1, backend=backend)
    blinker = ca.asarray([[1, 1, 1]], backend)
    ways = {
        "`advance`": lambda n: advancing(ca.Simulation(ring, 30))(n),
        '`record("population")`': lambda n: ca.Simulation(ring, 30).record("population", n),
        '`record("entropy")`': lambda n: ca.Simulation(ring, 30).record("entropy", n),
        '`advance_until("extinct")`': lambda n: ca.Simulation(ring, 30).advance_until("extinct", n),
        '`advance_until("still")`': lambda n: ca.Simulation(ring, 30).advance_until("still", n),
        '`advance_until("cycling")`': lambda n: ca.Simulation(ring, 30).advance_until("cycling", n),
        "`period` of a blinker on the plane, by `longest`": lambda n: ca.measures.period(
            blinker, "life", longest=n, boundary="unbounded"
        ),
    }
    for name, watch in ways.items():
        row(name, *(duration(seconds(lambda: watch(count), rounds=1)) for count in counts))

    heading("2,000 soups of 32², for 50,000 steps", "call", "time")
    soups = ca.random_grid((2000, 32, 32), seed=1, backend=backend)
    row("`evolve`", duration(seconds(lambda: ca.evolve(soups, "life", 50_000))))
    wait = seconds(lambda: ca.Simulation(soups, "life").advance_until("cycling", 50_000))
    row('`advance_until("cycling")`', duration(wait))


def sparse(backend):
    heading("Sparse patterns on the plane", "pattern", "steps", "cagpu", "QuickLife", "HashLife")
    for name, steps in (("acorn", 5206), ("rabbits", 17331)) if peers.HAS_BGOLLY else ():
        pattern, start = ca.read_pattern(name), time.perf_counter()
        population = (
            ca.Simulation.from_pattern(pattern, backend=backend)
            .advance(steps, progress=False)
            .population()
        )
        own = time.perf_counter() - start
        results = [peers.bgolly(pattern.cells, steps, a, False) for a in ("QuickLife", "HashLife")]
        check([population] * 2, [result[0] for result in results])
        row(name, steps, duration(own), *(duration(result[1]) for result in results))
