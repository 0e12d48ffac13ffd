"""Print benchmarks as Markdown. Each case checks its result before it is timed."""

import argparse
import os

from bench import (
    evolution,
    identification,
    interfaces,
    jobs,
    models,
    reservoir,
    sequences,
    series,
    sweeps,
    symmetry,
)
from bench.timing import machine
from cagpu_backends.dispatch import backend_named

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX shares the GPU with CuPy
TABLES = {
    table.__name__: table
    for table in (
        *(evolution.life, evolution.families, evolution.calls, evolution.watching),
        *(evolution.large, evolution.sparse, jobs.jobs, models.models),
        *(
            identification.identify_accuracy,
            identification.identify_speed,
            identification.identify_radius,
            identification.identify_paper,
            identification.identify_pictures,
            identification.identify_land,
        ),
        *(reservoir.reservoir_table, reservoir.reservoir_speed),
        *(sequences.reservoir_sequences, series.reservoir_series),
        *(symmetry.symmetry_accuracy, symmetry.symmetry_speed),
        *(sweeps.sweeps, interfaces.interfaces, interfaces.commands),
    )
}

parser = argparse.ArgumentParser("python -m bench", description=__doc__)
parser.add_argument(
    "tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(TABLES)} (default: all)"
)
parser.add_argument("--backend", default="auto")
options = parser.parse_args()
if unknown := set(options.tables) - set(TABLES):
    parser.error(f"no table is called {min(unknown)}")
backend = backend_named(options.backend).name
print("#", machine(backend))
for name in options.tables or TABLES:
    TABLES[name](backend)
