"""The kernels of the map and histogram drivers, which run a program at each coordinate `x`.

Each driver has two: one for values or bins that fit a block's shared memory, and one for the rest.
"""

from dataclasses import replace
from functools import lru_cache
from string import Template

from cagpu_backends.convention import INPUTS
from cagpu_backends.cuda.expressions import Inputs, definition, expression, indented
from cagpu_backends.operations import Op
from cagpu_backends.program import Program

MOST_THREADS = 1024
"""The threads of the largest block that runs a whole map."""

_TYPES = """\
typedef unsigned int u32;
typedef long long i64;

"""
_ONE_ROUND = Template("""\
extern "C" __global__ void elements(
    u32* __restrict__ results, i64 count, const u32* __restrict__ table0, u32 step$parameters) {
  const i64 x = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (x >= count) return;
$body
  results[x] = $output;
}
""")
_ALL_ROUNDS = Template("""\
extern "C" __global__ void __launch_bounds__($most_threads) elements(
    u32* __restrict__ results, int count, const u32* __restrict__ values, u32 rounds$parameters) {
  extern __shared__ u32 halves[];  // a round reads one half, and writes the other
  for (int x = threadIdx.x; x < count; x += blockDim.x) halves[x] = values[x];
  for (u32 step = 0; step < rounds; step++, results += count) {
    __syncthreads();
    const u32* const table0 = halves + step % 2 * count;
    u32* const next = halves + (step + 1) % 2 * count;
    for (int x = threadIdx.x; x < count; x += blockDim.x) {
$body
      results[x] = next[x] = $output;
    }
  }
}
""")
# Threads that add to one address take turns, so both histograms keep several copies of the bins.
_GLOBAL_BINS = Template("""\
extern "C" __global__ void elements(
    u32* __restrict__ results, i64 count, const unsigned char* __restrict__ where,
    u32 copies, i64 bins$parameters) {
  const i64 x = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (x >= count || !where[x]) return;
$body
  atomicAdd(results + (u32)x % copies * bins + $output, 1u);
}
""")
_SHARED_BINS = Template("""\
extern "C" __global__ void elements(
    u32* __restrict__ results, i64 count, const unsigned char* __restrict__ where,
    u32 copies, i64 bins$parameters) {
  extern __shared__ u32 counts[];  // [bin][copy]
  for (u32 i = threadIdx.x; i < bins * copies; i += blockDim.x) counts[i] = 0;
  __syncthreads();
  u32* const own_copy = counts + threadIdx.x % copies;
  const i64 threads = (i64)gridDim.x * blockDim.x;
  for (i64 x = (i64)blockIdx.x * blockDim.x + threadIdx.x; x < count; x += threads) {
    if (!where[x]) continue;
$body
    atomicAdd(own_copy + $output * copies, 1u);
  }
  __syncthreads();
  for (u32 bin = threadIdx.x; bin < bins; bin += blockDim.x) {
    u32 total = 0;
    for (u32 copy = 0; copy < copies; copy++) total += counts[bin * copies + copy];
    if (total) atomicAdd(results + bin, total);
  }
}
""")


@lru_cache(maxsize=256)
def emit_map(program: Program, *, shared: bool) -> tuple[str, Inputs]:
    """Write the kernel for one round of a map or, if `shared`, for all its rounds in one block."""
    inputs = Inputs.of(program.instructions)
    # The values of the round before have a parameter of their own.
    inputs = replace(inputs, tables=tuple(table for table in inputs.tables if table != INPUTS))
    template, depth = (_ALL_ROUNDS, 3) if shared else (_ONE_ROUND, 1)
    return _fill_in(template, program, inputs, depth), inputs


@lru_cache(maxsize=256)
def emit_histogram(program: Program, *, shared: bool) -> tuple[str, Inputs]:
    """Write the kernel that counts a program's output; if `shared`, first within each block."""
    inputs = Inputs.of(program.instructions)
    template, depth = (_SHARED_BINS, 2) if shared else (_GLOBAL_BINS, 1)
    return _fill_in(template, program, inputs, depth), inputs


def _fill_in(template: Template, program: Program, inputs: Inputs, depth: int) -> str:
    """Put a program into a kernel whose body lies within `depth` braces."""
    lines = []
    for position, instruction in enumerate(program.instructions):
        value = "x" if instruction.op is Op.COORDINATE else expression(instruction)
        lines.append(definition(position, value))
    (output,) = program.outputs
    return _TYPES + template.substitute(
        parameters=inputs.parameters(),
        most_threads=MOST_THREADS,
        body=indented(lines, depth=depth),
        output=f"v{output}",
    )
