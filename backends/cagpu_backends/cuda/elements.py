"""The kernels of the map and histogram drivers: a thread for each coordinate."""

from functools import lru_cache
from string import Template

from cagpu_backends.cuda.expressions import BLOCK, Inputs, definition, expression, indented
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
    lines = []
    for position, instruction in enumerate(program.instructions):
        value = "x" if instruction.op is Op.COORDINATE else expression(instruction)
        lines.append(definition(position, value))

    (output,) = program.outputs
    if counting:
        own_parameters = ["const unsigned char* __restrict__ where", "u32 copies", "i64 bins"]
        lines.append(f"atomicAdd(results + (u32)x % copies * bins + v{output}, 1u);")
    else:
        own_parameters = ["u32 step"]
        lines.append(f"results[x] = v{output};")
    source = _KERNEL.substitute(
        parameters=inputs.parameters(*own_parameters),
        block=BLOCK,
        unwanted=" || !where[x]" if counting else "",
        body=indented(lines, depth=1),
    )
    return source, inputs
