"""Tallies on a GPU: a kernel in which a team of threads adds up each grid."""

from functools import lru_cache
from string import Template

from cagpu_backends import tallies
from cagpu_backends.cuda.expressions import BLOCK, TYPES, definition, expression, indented
from cagpu_backends.layout import WORD, Packing
from cagpu_backends.operations import Op
from cagpu_backends.tallies import HALVES, SUMS, Tally
from cagpu_backends.tracing import Tracer, Wire

_KERNEL = Template("""\
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;
typedef $element element;

// `columns` has, for each element of a row, its valid bits and then each of its two keys.
// `before` has the cells of the frame before, and is laid out as `cells` is.
extern "C" __global__ void tally(
    const element* __restrict__ cells, const element* __restrict__ before, u64* results,
    const u32* __restrict__ columns, const u32* __restrict__ row_keys,
    u32 background, u32 background_before, i64 members, i64 team, i64 rows, i64 span,
    i64 plane_stride, i64 group_stride, i64 pitch) {
  const i64 thread = (i64)blockIdx.x * $block + threadIdx.x;
  const i64 member = thread / team;
  if (member >= members) return;
  const i64 group = member / $members_in_element;
  const u32 bit = member % $members_in_element;
  u64 sums[$sums] = {};
  for (i64 index = thread % team; index < rows * span; index += team) {
    const i64 row = index / span, x = index % span;
    const i64 at = group * group_stride + row * pitch + x;
$body
  }
  for (int i = 0; i < $sums; i++)
    if (sums[i]) atomicAdd(results + member * $sums + i, sums[i]);
}
""")


@lru_cache(maxsize=64)
def emit_tally(wanted: frozenset[Tally], planes: int, packing: Packing) -> str:
    """Write the kernel that takes the `wanted` tallies from the first `planes` planes.

    What an element adds is traced as a program, whose scalars stand for reads from memory.
    """
    is_bytes = packing == "bytes"
    tracer = Tracer(ndim=1)
    reads: list[str] = []

    def read(source: str) -> Wire:
        reads.append(source)
        return tracer.scalar(len(reads) - 1)

    def relative_planes(array: str, background: str) -> list[Wire]:
        words = [read(f"{array}[at + {plane} * plane_stride]") for plane in range(planes)]
        words = tallies.relative_words(words, read(background), read("columns[x]"), is_bytes)
        if packing == "batch":  # only one bit is this member's
            return [(word >> read("bit")) & 1 for word in words]
        return words

    now = relative_planes("cells", "background")
    terms: dict[int, Wire] = {}  # by the number of their sum
    if Tally.LIVE in wanted:
        terms[Tally.LIVE.value] = tallies.nonzero_cells(now, is_bytes)
    if Tally.CHANGED in wanted:
        before = relative_planes("before", "background_before")
        changes = [new ^ old for new, old in zip(now, before, strict=True)]
        terms[Tally.CHANGED.value] = tallies.nonzero_cells(changes, is_bytes)
    if Tally.FINGERPRINT in wanted:
        for half in HALVES:
            key = read(f"row_keys[row * 2 + {half}] ^ columns[{1 + half} * span + x]")
            terms[Tally.FINGERPRINT + half] = tallies.hash_term(now, key)
    program = tracer.finish(list(terms.values()))

    lines = []
    for position, instruction in enumerate(program.instructions):
        is_read = instruction.op is Op.SCALAR
        value = reads[instruction.detail] if is_read else expression(instruction)
        lines.append(definition(position, value))
    for number, output in zip(terms, program.outputs, strict=True):
        counts_cells = number < Tally.FINGERPRINT
        term = f"__popc(v{output})" if counts_cells else f"v{output}"
        lines.append(f"sums[{number}] += {term};")
    return _KERNEL.substitute(
        element=TYPES[1 if is_bytes else 4],
        block=BLOCK,
        members_in_element=WORD if packing == "batch" else 1,
        sums=SUMS,
        body=indented(lines, depth=2),
    )
