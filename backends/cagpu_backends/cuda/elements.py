"""The kernels of the map and histogram drivers: a thread for each coordinate."""

from functools import lru_cache
from string import Template

from cagpu_backends.cuda.expressions import BLOCK, Inputs, expression
from cagpu_backends.operations import Op
from cagpu_backends.program import Program

_KERNEL = Template("""\
typedef unsigned int u32;
typedef long long i64;

extern "C" __global__ void elements(u32* __restrict__ results, i64 count$parameters) {
  const i64 x = (i64)blockIdx.x * $block + threadIdx.x;
  if (x >= count$unwanted) return;
$body
}
""")


@lru_cache(maxsize=256)
def emit_elements(program: Program, *, counting: bool) -> tuple[str, Inputs]:
    """Write the kernel that stores a program's output or, if `counting`, counts it."""
    inputs = Inputs.of(program.instructions)
    values = (
        "x" if each.op is Op.COORDINATE else expression(each) for each in program.instructions
    )
    lines = [f"const u32 v{position} = {value};" for position, value in enumerate(values)]
    if counting:
        lines.append(f"atomicAdd(results + (u32)x % copies * bins + v{program.outputs[0]}, 1u);")
    else:
        lines.append(f"results[x] = v{program.outputs[0]};")
    extra = (
        ("const unsigned char* __restrict__ where", "u32 copies", "i64 bins")
        if counting
        else ("u32 step",)
    )
    source = _KERNEL.substitute(
        parameters=inputs.parameters(*extra),
        block=BLOCK,
        unwanted=" || !where[x]" * counting,
        body="\n".join(f"  {line}" for line in lines),
    )
    return source, inputs
