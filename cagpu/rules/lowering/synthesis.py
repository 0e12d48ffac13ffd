"""Logic synthesis: turn a truth table with don't-cares into few gates.

`decomposition.py` builds one circuit for one order of the inputs. The order decides the size, so
many seeded orders are tried here, and the smallest circuit is recorded in the program.
"""

import random
import zlib
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from cagpu.rules.algebra import DONT_CARE, NeedsIntegersError
from cagpu.rules.lowering.decomposition import Cases, Circuit, Gate, Literal, Target
from cagpu_backends.operations import Op
from cagpu_backends.tracing import Tracer, Wire

# Gates to build over all attempts. More finds smaller circuits, and delays a new rule.
_EFFORT = 2000
# For every so many cases in the table, a gate takes about as long again to build.
_CASES_PER_EFFORT = 2048
# A table that deflates to more bytes than this has too little structure to be worth a try.
_MOST_DEFLATED_BYTES = 700


class _Attempt(NamedTuple):
    cost: int
    gates: list[Gate]
    outputs: list[Literal]


class _Signal(NamedTuple):
    """A wire that holds a value or its inverse. Keeping track of which saves the NOT gates."""

    wire: Wire
    is_inverted: bool


def synthesise(tracer: Tracer, inputs: list[Wire], truth_table: np.ndarray) -> list[Wire]:
    """Build the bits of `truth_table[sum(inputs[i] << i)]`, lowest first.

    The table has shape `(2**len(inputs),)`. Where it holds `DONT_CARE`, the bits may be anything.
    """
    best = _smallest_circuit(truth_table.astype(np.int32).tobytes())
    signals = [_Signal(wire, is_inverted=False) for wire in (tracer.constant(0), *inputs)]

    def signal_of(literal: Literal) -> _Signal:
        wire, is_inverted = signals[literal >> 1]
        return _Signal(wire, is_inverted ^ bool(literal & 1))

    for gate in best.gates:
        signals.append(_record_gate(tracer, gate.op, signal_of(gate.a), signal_of(gate.b)))
    return [~wire if is_inverted else wire for wire, is_inverted in map(signal_of, best.outputs)]


def _record_gate(tracer: Tracer, op: Op, a: _Signal, b: _Signal) -> _Signal:
    """Record an AND or an XOR as one operation, whichever of its operands are inverted."""
    if op is Op.XOR:
        return _Signal(a.wire ^ b.wire, a.is_inverted ^ b.is_inverted)
    if a.is_inverted and b.is_inverted:
        return _Signal(a.wire | b.wire, is_inverted=True)  # De Morgan's law
    if a.is_inverted:
        a, b = b, a
    wire = tracer.emit(Op.ANDNOT if b.is_inverted else Op.AND, a.wire, b.wire)
    return _Signal(wire, is_inverted=False)


@lru_cache(maxsize=512)
def _smallest_circuit(entries: bytes) -> _Attempt:
    """The best attempt at a truth table, which comes as int32 bytes so that it can be cached."""
    truth_table = np.frombuffer(entries, np.int32)
    if len(zlib.compress(truth_table.astype(np.uint8).tobytes())) > _MOST_DEFLATED_BYTES:
        raise NeedsIntegersError
    case_count = len(truth_table)
    input_count = case_count.bit_length() - 1
    inputs = [_cases_where((np.arange(case_count) >> i) & 1) for i in range(input_count)]
    targets = _targets_of(truth_table)

    rng = random.Random(0)
    attempts: list[_Attempt] = []
    effort = 0
    while effort < _EFFORT:
        order = _input_order(input_count, len(attempts), rng)
        circuit = Circuit(inputs, case_count, rng)
        outputs = [circuit.build(target, order) for target in targets]
        attempts.append(_Attempt(circuit.cost(outputs), circuit.gates, outputs))
        if len(circuit.gates) < input_count:  # joining all inputs takes no fewer
            break
        effort += (len(circuit.gates) + 1) * (1 + case_count // _CASES_PER_EFFORT)
    return min(attempts, key=lambda attempt: attempt.cost)


def _targets_of(truth_table: np.ndarray) -> list[Target]:
    """A function to build for each bit of the entries, lowest first."""
    care_set = _cases_where(truth_table != DONT_CARE)
    targets = []
    for bit in range(int(truth_table.max()).bit_length()):
        is_set = _cases_where((truth_table >> bit) & 1)
        targets.append(Target(on=care_set & is_set, off=care_set & ~is_set))
    return targets


def _input_order(input_count: int, attempt: int, rng: random.Random) -> list[int]:
    """Highest digit first suits comparisons, and lowest first suits counters. Then any order."""
    order = list(range(input_count))
    if attempt == 0:
        order.reverse()
    elif attempt > 1:
        rng.shuffle(order)
    return order


def _cases_where(mask: np.ndarray) -> Cases:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")
