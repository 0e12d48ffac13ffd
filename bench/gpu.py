"""`python -m bench.gpu [FOLDER] [STAGE ...]`: all that needs a GPU, with a log of each stage.

The stages that tell most for their time come first. A stage that is out of time is interrupted, so
that pytest still reports its failures.
"""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

PYTEST = [sys.executable, "-m", "pytest", "-q", "--tb=short"]
BENCH = [sys.executable, "-m", "bench"]
# CuPy's pool hands out parts of large blocks, and so would hide an overrun from the sanitizer.
_UNPOOLED = "import cupy, pytest; cupy.cuda.set_allocator(None); raise SystemExit(pytest.main())"
SANITISED = [sys.executable, "-c", _UNPOOLED, "-q", "--backend=cupy", "tests/backends/test_cuda.py"]
SANITIZER = ["compute-sanitizer", "--error-exitcode=1"]
# Each with its limit in seconds. Without a cache of compiled kernels, tests take most of theirs.
STAGES = {
    "check": ([sys.executable, "-m", "cagpu", "info", "--check", "--backend=cupy"], 90),
    "jobs": ([*BENCH, "--backend=cupy", "jobs", "large", "watching"], 180),
    "cupy-tests": ([*PYTEST, "--backend=cupy", "-k", "cupy", "-n", "8"], 540),
    "memcheck": ([*SANITIZER, *SANITISED], 240),
    "racecheck": ([*SANITIZER, "--tool=racecheck", *SANITISED, "-k", "resident"], 240),
    "cupy-bench": ([*BENCH, "--backend=cupy", "life", "families", "calls", "interfaces"], 420),
    "cupy-models": ([*BENCH, "--backend=cupy", "models"], 180),
    "jax-tests": ([*PYTEST, "--backend=jax", "-k", "jax", "-n", "8"], 540),
    "jax-bench": ([*BENCH, "--backend=jax", "jobs", "large", "calls"], 240),
}
_SECONDS_TO_REPORT = 20


def passes(command, limit, log):
    """Run a command from the checkout, and write all that it prints to a file."""
    if not shutil.which(command[0]):
        log.write_text(f"{command[0]} is not installed\n")
        return False
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([".", "backends"])}
    with log.open("wb") as file:
        process = subprocess.Popen(command, stdout=file, stderr=file, env=environment)
        try:
            return process.wait(limit) == 0
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)
        try:
            process.wait(_SECONDS_TO_REPORT)
        except subprocess.TimeoutExpired:
            process.kill()
        file.write(f"\nstopped after {limit} s\n".encode())
    return False


def main(folder="gpu-logs", *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    failed = []
    for name in names or STAGES:
        log = Path(folder, f"{name}.txt")
        if not passes(*STAGES[name], log):
            failed.append(name)
        print(f"\n# {name}\n{log.read_text(errors='replace')}", flush=True)
    print("Failed:", ", ".join(failed) or "none")
    return bool(failed)


if __name__ == "__main__":
    raise SystemExit(main(*sys.argv[1:]))
