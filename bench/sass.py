"""What NVRTC makes of the generated kernels. It needs no GPU.

`python -m bench.sass` prints registers, instructions a word and the work lost to halos.
"""

import re
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

import cagpu as ca
from cagpu.evolution.arguments import prepare
from cagpu.evolution.bound import bound_rules
from cagpu.rules.lowering import lower
from cagpu_backends.cuda.source import emit_kernel, fits_registers, fusable_steps
from cagpu_backends.cuda.strips import strip_rows, threads_at_once
from cagpu_backends.layout import ceil_div

ARCHITECTURES = (75, 80, 86, 89, 90)
RULES = (
    "life",
    "B3678/S34678",
    "brian's brain",
    "wireworld",
    "cyclic,states=32",
    "critters",
    "B2-a/S12",
    "W110",
)
H100_MULTIPROCESSORS = 132
# What runs on the integer pipe, which bounds these kernels.
_INTEGER = ("LOP3", "SHF", "IADD3", "ISETP", "SEL", "LEA", "PRMT", "PLOP3", "MOV", "VIADD")


def lowered_for(rule, packing="rows", inputs=None):
    cells = np.zeros((2,) * (rule.ndim - 1) + (64,), np.uint8)
    spec, state = prepare(cells, rule, inputs=inputs)
    (bound,) = bound_rules(spec, state.cells.space)
    return lower(bound.updates, packing, can_hold=fits_registers)


def kernel_for(spec, packing="rows", boundary="periodic", inputs=None):
    rule = ca.rule(spec)
    lowered = lowered_for(rule, packing, inputs)
    arguments = lowered.program, lowered.packing, (boundary,) * rule.ndim
    return emit_kernel(*arguments, fusable_steps(*arguments))


def compile_cubin(source, architecture):
    """Return the machine code, and the most registers and the spilled bytes of its kernels."""
    from cuda.bindings import nvrtc

    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    options = [f"-arch=sm_{architecture}".encode(), b"--ptxas-options=-v", b"--no-cache"]
    (failed,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
    log = b" " * nvrtc.nvrtcGetProgramLogSize(program)[1]
    nvrtc.nvrtcGetProgramLog(program, log)
    assert not failed, log.decode()
    cubin = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
    nvrtc.nvrtcGetCUBIN(program, cubin)
    nvrtc.nvrtcDestroyProgram(program)
    registers = max(map(int, re.findall(rb"Used (\d+) registers", log)))
    return cubin, registers, sum(map(int, re.findall(rb"(\d+) bytes spill", log)))


def main_loop(cubin):
    """Count the opcodes in the loop with the most logic."""
    import nvidia

    shipped = (path for root in nvidia.__path__ for path in Path(root).glob("*/bin/nvdisasm"))
    with tempfile.NamedTemporaryFile(suffix=".cubin") as file:
        Path(file.name).write_bytes(cubin)
        text = subprocess.check_output(
            [shutil.which("nvdisasm") or next(shipped), file.name], text=True
        )
    loops = re.finditer(r"^(\.L_x_\d+):(?=(.*BRA (?:\S+ )?`\(\1\)))", text, re.M | re.S)
    body = max((loop[2] for loop in loops), key=lambda loop: loop.count("LOP3"))
    return Counter(re.findall(r"\*/\s+(?:@!?U?P\d+ )?([A-Z0-9]+)", body))


def lost_to_halos(kernel, registers, side):
    """The share of the words computed on an H100 that are not kept."""
    words = ceil_div(side, 32)
    threads = kernel.threads_across(words)
    height = strip_rows(
        side, threads, kernel.warmup, threads_at_once(H100_MULTIPROCESSORS, 2048, registers)
    )
    return 1 - words / (threads * kernel.held) * side / (
        side + ceil_div(side, height) * kernel.warmup
    )


def main():
    print(
        "| rule | steps fused | registers | spilled bytes | integer instructions a word | all | "
        "lost at 16384² | at 65536² |"
    )
    print("|---" * 8 + "|")
    for spec in RULES:
        kernel, rule = kernel_for(spec), ca.rule(spec)
        builds = [compile_cubin(kernel.source, architecture) for architecture in ARCHITECTURES]
        opcodes = main_loop(builds[-1][0])
        words = opcodes["STG"] / (rule.states - 1).bit_length() * kernel.steps
        integer = sum(opcodes[name] for name in _INTEGER)
        lost = [
            f"{lost_to_halos(kernel, builds[-1][1], side):.0%}" if rule.ndim == 2 else ""
            for side in (16384, 65536)
        ]
        spilled = sum(build[2] for build in builds)
        numbers = (
            kernel.steps,
            builds[-1][1],
            spilled,
            f"{integer / words:.1f}",
            f"{opcodes.total() / words:.1f}",
        )
        print("|", " | ".join(map(str, (spec, *numbers, *lost))), "|")


if __name__ == "__main__":
    main()
