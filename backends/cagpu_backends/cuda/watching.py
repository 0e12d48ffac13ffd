"""What a GPU does with each frame: store it, or add up its tallies.

An `Observer` is a block of statements that a team of threads runs on one group of grids. A resident
kernel has it inside its loop. For strips it is the kernel `observe`.
"""

from dataclasses import dataclass
from functools import lru_cache
from string import Template

from cagpu_backends import tallies
from cagpu_backends.cuda.expressions import BLOCK, WARP, definition, expression, header, indented
from cagpu_backends.layout import Packing
from cagpu_backends.operations import Op
from cagpu_backends.tallies import HALVES, SUMS, Tally
from cagpu_backends.tracing import Tracer, Wire

# It reads `cells` with `plane_stride`, `pitch`, `rows` and `span`; `group` of `groups`; `frame`;
# and `thread` of `team`, which is whole warps.
_BLOCK = Template("""\
const Index worker = thread / $sharing, workers = team / $sharing;
const Index across = min(span, workers), down = workers / across;
$before
for (Index row = worker < across * down ? worker / across : rows; row < rows; row += down)
  for (Index x = worker % across; x < span; x += across) {
    const Index at = row * pitch + x;
    const i64 kept_at = (group * rows + row) * span + x, kept_size = groups * rows * span;
$body
  }
$after""")
_KERNEL = Template("""\
$header
typedef i64 Index;

extern "C" __global__ void observe(
    const element* __restrict__ grids, const u32* __restrict__ clock, u32 later,
    i64 groups, i64 team, i64 rows, i64 span, i64 plane_stride, i64 group_stride, i64 pitch,
    $parameters) {
  const i64 number = (i64)blockIdx.x * $block + threadIdx.x;
  const i64 group = number / team, thread = number % team, frame = clock[1] + later;
  if (group >= groups) return;
  const element* cells = grids + group * group_stride;
$statements
}
""")


@dataclass(frozen=True)
class Observer:
    """Statements, with the parameters that a kernel needs for them."""

    statements: tuple[str, ...] = ()
    parameters: tuple[str, ...] = ()
    sharing: int = 1
    """The threads that look at each element together."""


@lru_cache(maxsize=64)
def emit_observe(observer: Observer, packing: Packing) -> str:
    """Write the kernel that does nothing but observe."""
    return _KERNEL.substitute(
        header=header(packing),
        parameters=", ".join(observer.parameters),
        block=BLOCK,
        statements=indented(observer.statements, depth=1),
    )


@lru_cache(maxsize=16)
def storing(planes: int) -> Observer:
    """The observer that fills `frames[plane, frame, group, row, x]`, which has `count` frames."""
    body = [
        f"frames[({plane} * count + frame) * kept_size + kept_at] = "
        f"cells[at + {plane} * plane_stride];"
        for plane in range(planes)
    ]
    return _observer(("element* __restrict__ frames", "i64 count"), [], body, [], sharing=1)


@lru_cache(maxsize=64)
def tallying(wanted: frozenset[Tally], planes: int, packing: Packing) -> Observer:
    """The observer that adds the tallies of some first planes to `results[frame, member, SUMS]`.

    Across a batch, each lane of a warp counts one of the members that share an element.
    """
    parameters = (
        "unsigned long long* results",
        "element* before",  # `[plane, group, row, x]` of the last frame, relative to its background
        "const u32* __restrict__ column_table",  # this and the next are `tallies.row_tables`
        "const u32* __restrict__ row_keys",
        "const unsigned char* __restrict__ backgrounds",
        "i64 members",
    )
    sharing = WARP if packing == "batch" else 1
    body, numbers = _tally_statements(wanted, planes, packing)
    before = [
        f"const u32 bit = thread % {sharing}, background = backgrounds[frame];",
        f"const i64 member = group * {sharing} + bit;",
        *(f"u32 sum{number} = 0;" for number in numbers),
    ]
    after = []
    for number in numbers:
        total = f"results + (frame * members + member) * {SUMS} + {number}"
        after += [
            f"for (int lanes = {sharing}; lanes < {WARP}; lanes *= 2)",
            f"  sum{number} += __shfl_xor_sync(~0u, sum{number}, lanes);",
            f"if (thread % {WARP} < {sharing} && member < members && sum{number})",
            f"  atomicAdd({total}, (unsigned long long)sum{number});",
        ]
    return _observer(parameters, before, body, after, sharing=sharing)


def _tally_statements(
    wanted: frozenset[Tally], planes: int, packing: Packing
) -> tuple[list[str], list[int]]:
    """The statements for one element, and the numbers of the sums to which they add.

    What an element adds is traced as a program, whose scalars stand for reads from memory.
    """
    is_bytes, tracer, reads = packing == "bytes", Tracer(ndim=1), list[str]()

    def read(source: str) -> Wire:
        reads.append(source)
        return tracer.scalar(len(reads) - 1)

    def own_bits(words: list[Wire]) -> list[Wire]:
        return [(word >> read("bit")) & 1 for word in words] if packing == "batch" else words

    words = [read(f"cells[at + {plane} * plane_stride]") for plane in range(planes)]
    words = tallies.relative_words(words, read("background"), read("column_table[x]"), is_bytes)
    kept = [f"before[{plane} * kept_size + kept_at]" for plane in range(planes)]
    terms: dict[int, Wire] = {}  # by the number of their sum
    if Tally.LIVE in wanted:
        terms[Tally.LIVE.value] = tallies.nonzero_cells(own_bits(words), is_bytes)
    if Tally.CHANGED in wanted:
        changes = [word ^ read(old) for word, old in zip(words, kept, strict=True)]
        terms[Tally.CHANGED.value] = tallies.nonzero_cells(own_bits(changes), is_bytes)
    if Tally.FINGERPRINT in wanted:
        for half in HALVES:
            key = read(f"row_keys[row * 2 + {half}] ^ column_table[{1 + half} * span + x]")
            terms[Tally.FINGERPRINT + half] = tallies.hash_term(own_bits(words), key)
    program = tracer.finish([*words, *terms.values()])

    lines = []
    for position, instruction in enumerate(program.instructions):
        is_read = instruction.op is Op.SCALAR
        value = reads[instruction.detail] if is_read else expression(instruction)
        lines.append(definition(position, value))
    for number, output in zip(terms, program.outputs[planes:], strict=True):
        term = f"__popc(v{output})" if number < Tally.FINGERPRINT else f"v{output}"
        lines.append(f"sum{number} += {term};")
    if Tally.CHANGED in wanted:
        if packing == "batch":
            lines.append("__syncwarp();  // all lanes have read the old element")
        stores = zip(kept, program.outputs, strict=False)
        lines += [f"if (!bit) {place} = v{output};" for place, output in stores]
    return lines, list(terms)


def _observer(
    parameters: tuple[str, ...], before: list[str], body: list[str], after: list[str], sharing: int
) -> Observer:
    text = _BLOCK.substitute(
        sharing=sharing,
        before=indented(before, depth=0),
        body=indented(body, depth=2),
        after=indented(after, depth=0),
    )
    return Observer(tuple(filter(None, text.splitlines())), parameters, sharing)
