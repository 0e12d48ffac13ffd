"""Jobs of the size that a notebook has, where a GPU's launches can cost more than its work."""

import cagpu as ca
from bench.timing import check, duration, heading, row, seconds

NOISY = "life,noise=0.01"


def _jobs(backend):
    """Each job's title, and a function that runs it. Inputs are on the device beforehand."""

    def soup(*shape):
        return ca.random_grid(shape, seed=1, backend=backend)

    small, middling, larger, large, ring, odd = (
        *(soup(side, side) for side in (256, 512, 1024, 4096)),
        soup(1000),
        soup(63, 63),
    )
    rules = ca.families.life_like()[::131][:2000]
    x, y = ca.tasks.five_bit()
    x, frames = ca.asarray(x, backend), ca.history(soup(128, 128), NOISY, 19, seed=1)
    return {
        "Life 256², 1,000 steps": lambda: ca.evolve(small, "life", 1000),
        "Life 4096², 1,000 steps": lambda: ca.evolve(large, "life", 1000),
        "history 512², 1,000 steps": lambda: ca.history(middling, "life", 1000),
        "history of rule 110, 1,000 cells, 10,000 steps": lambda: ca.history(ring, 110, 10_000),
        "noisy Life 1024², 1,000 steps": lambda: ca.evolve(larger, NOISY, 1000, seed=1),
        "record the population, 512², 1,000 steps": lambda: ca.Simulation(middling, "life").record(
            "population", 1000
        )["population"],
        "sweep, 2,000 rules at 128², 1,000 steps": lambda: ca.sweep(
            rules, (128, 128), 1000, backend=backend, progress=False
        ).density.to_numpy(),
        "ReCA (4, 4), fit and predict": lambda: (
            ca.ReCA(90, 4, 4, seed=0).fit(x, y).predict(x) > 0.5
        ),
        "diffusion search, 63²": lambda: ca.diffusion_search(odd, seed=1).positions,
        "identify, 20 frames of 128²": lambda: ca.identify(frames).offsets,
    }


def jobs(backend):
    others = [] if backend == "numpy" else [backend, "lead"]
    heading("Jobs of a notebook's size", "job", "numpy", *others)
    for (title, on_cpu), own in zip(_jobs("numpy").items(), _jobs(backend).values(), strict=True):
        cpu = seconds(on_cpu, rounds=2)
        if not others:
            row(title, duration(cpu))
            continue
        check(own(), on_cpu())
        taken = seconds(own, rounds=2)
        row(title, duration(cpu), duration(taken), f"{cpu / taken:.2g}x")
