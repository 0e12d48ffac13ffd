"""The kernel of the row driver, with a thread for each entry of the matrix."""

from functools import lru_cache
from string import Template

from cagpu_backends.cuda.elements import _fill_in
from cagpu_backends.cuda.expressions import Inputs
from cagpu_backends.program import Program

_ALL_ROWS = Template("""\
extern "C" __global__ void rows(
    u32* __restrict__ results, i64 height, i64 width, i64 terms$parameters) {
  const i64 entry = (i64)blockIdx.x * blockDim.x + threadIdx.x;
  if (entry >= height * width) return;
  const u32 step = entry / width;
  u32 total = 0;
  for (i64 x = entry - step * width; x < terms * width; x += width) {
$body
    total = total * ${base}u + $output;
  }
  results[entry] = total;
}
""")


@lru_cache(maxsize=64)
def emit_rows(program: Program, base: int) -> tuple[str, Inputs]:
    """Write the kernel that fills a whole matrix in one launch."""
    inputs = Inputs.of(program.instructions)
    template = Template(_ALL_ROWS.safe_substitute(base=base))
    return _fill_in(template, program, inputs, depth=2), inputs
