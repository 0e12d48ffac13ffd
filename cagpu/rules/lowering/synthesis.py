"""Turn a truth table into few gates, making use of the cases that cannot occur.

A function is split on one input after another, and each part is first looked for among the
signals built so far. The order of the inputs decides the size, so many seeded orders are tried.
A set of cases is a Python integer with a bit for each.
"""

import random
import zlib
from functools import lru_cache
from itertools import combinations

import numpy as np

from cagpu.rules.algebra import NeedsIntegersError
from cagpu_backends.operations import Op
from cagpu_backends.tracing import Tracer, Wire

MOST_GATES = 700
# Gates to build over all attempts. More finds smaller circuits, and delays a new rule.
_EFFORT = 2000
# A table that deflates to more bytes than this has too little structure to be worth a try.
_MOST_INFORMATION = 700

Literal = int
"""Twice the number of a signal, plus 1 if it is inverted. Signal 0 is false; inputs come next."""
Gate = tuple[str, Literal, Literal]


def synthesise(tracer: Tracer, inputs: list[Wire], truth: np.ndarray) -> list[Wire]:
    """Build the bits of `truth[sum(inputs[i] << i)]`, lowest first. A -1 may be anything."""
    gates, outputs = _smallest(truth.astype(np.int32).tobytes())
    # Each signal, and whether its wire holds the inverse: inversions then cost no operation.
    signals = [(wire, 0) for wire in (tracer.constant(0), *inputs)]

    def held(literal: Literal) -> tuple[Wire, int]:
        wire, inverse = signals[literal >> 1]
        return wire, inverse ^ literal & 1

    for op, *operands in gates:
        (a, not_a), (b, not_b) = sorted(map(held, operands), key=lambda pair: pair[1])
        if op == "xor":
            signals.append((a ^ b, not_a ^ not_b))
        else:
            signals.append(
                (a | b, 1) if not_a else (tracer.emit(Op.ANDNOT if not_b else Op.AND, a, b), 0)
            )
    return [~wire if inverse else wire for wire, inverse in map(held, outputs)]


@lru_cache(maxsize=512)
def _smallest(entries: bytes) -> tuple[list[Gate], list[Literal]]:
    truth = np.frombuffer(entries, np.int32)
    if len(zlib.compress(truth.astype(np.uint8).tobytes())) > _MOST_INFORMATION:
        raise NeedsIntegersError
    cases = np.arange(len(truth))
    inputs = [_as_set(cases >> bit & 1) for bit in range(len(truth).bit_length() - 1)]
    care = _as_set(truth >= 0)
    targets = [_as_set(truth >> bit & 1) & care for bit in range(int(truth.max()).bit_length())]
    chance, spent = random.Random(0), 0
    attempts: list[tuple[int, list[Gate], list[Literal]]] = []
    while spent < _EFFORT:
        order = list(range(len(inputs)))
        if len(attempts) > 1:
            chance.shuffle(order)
        circuit = _Circuit(inputs, len(truth), chance)
        # Highest digit first suits comparisons and lowest first suits counters.
        outputs = [
            circuit.build(on, care & ~on, order if attempts else order[::-1]) for on in targets
        ]
        attempts.append((circuit.cost(outputs), circuit.gates, outputs))
        spent += (len(circuit.gates) + 1) * (1 + len(truth) // 2048)
        spent += _EFFORT * (len(circuit.gates) < len(inputs))  # nothing is smaller
    return min(attempts, key=lambda attempt: attempt[0])[1:]


def _as_set(members: np.ndarray) -> int:
    return int.from_bytes(np.packbits(members, bitorder="little").tobytes(), "little")


class _Circuit:
    """One attempt."""

    def __init__(self, inputs: list[int], cases: int, chance: random.Random) -> None:
        self.inputs, self.all, self.chance = inputs, (1 << cases) - 1, chance
        self.gates: list[Gate] = []
        # By literal: the cases in which it is true, and the inputs that it reads, as bits.
        self.truth = [each for signal in (0, *inputs) for each in (signal, signal ^ self.all)]
        self.reads = [0, 0, *(1 << i // 2 for i in range(2 * len(inputs)))]

    def gate(self, op: str, a: Literal, b: Literal) -> Literal:
        if len(self.gates) == MOST_GATES:
            raise NeedsIntegersError
        truth = self.truth[a] ^ self.truth[b] if op == "xor" else self.truth[a] & self.truth[b]
        reads = self.reads[a] | self.reads[b]
        if truth in self.truth and not self.reads[known := self.truth.index(truth)] & ~reads:
            return known
        self.gates.append((op, a, b))
        self.truth += [truth, truth ^ self.all]
        self.reads += [reads, reads]
        return len(self.truth) - 2

    def either(self, a: Literal, b: Literal) -> Literal:
        return self.gate("and", a ^ 1, b ^ 1) ^ 1

    def given(self, cases: int, literal: Literal) -> int:
        """The cases in which an input's literal is true, copied to those in which it is false."""
        half, distance = cases & self.truth[literal], 1 << (literal >> 1) - 1
        return half | (half << distance if literal & 1 else half >> distance)

    def find(self, on: int, off: int, order: list[int]) -> Literal | None:
        """A signal, or one new gate, that is true in `on` and false in `off`."""
        barred, care = ~sum(1 << i for i in order), on | off
        usable = {
            self.truth[i] & care: i
            for i in reversed(range(len(self.truth)))
            if not self.reads[i] & barred
        }
        if on in usable:
            return usable[on]
        for truth, literal in usable.items():
            if truth ^ on in usable:
                return self.gate("xor", literal, usable[truth ^ on])
        for inverse, wanted in enumerate((on, off)):
            covers = [truth for truth in usable if truth & wanted == wanted][-24:]
            for a, b in combinations(covers, 2):
                if a & b == wanted:
                    return self.gate("and", usable[a], usable[b]) ^ inverse
        return None

    def build(self, on: int, off: int, order: list[int]) -> Literal:
        """Make a signal that is true in `on` and false in `off`, from the inputs in `order`."""
        if (found := self.find(on, off, order)) is not None:
            return found
        for i in list(order):
            wider_on, wider_off = (
                self.given(s, 2 * i + 2) | self.given(s, 2 * i + 3) for s in (on, off)
            )
            if not wider_on & wider_off:
                on, off, order = wider_on, wider_off, [j for j in order if j != i]
        for i in order:
            if (peeled := self.peel(on, off, 2 * i + 2, [j for j in order if j != i])) is not None:
                return peeled
        return self.split(on, off, 2 * order[0] + 2 + self.chance.getrandbits(1), order[1:])

    def peel(self, on: int, off: int, literal: Literal, rest: list[int]) -> Literal | None:
        """Build the function as one gate between an input and the rest, if it is one."""
        halves = {x: (self.given(on, x), self.given(off, x)) for x in (literal, literal ^ 1)}
        for x, (on_x, off_x) in halves.items():
            if not on_x:
                return self.gate("and", x ^ 1, self.build(*halves[x ^ 1], rest))
            if not off_x:
                return self.either(x, self.build(*halves[x ^ 1], rest))
        (on_1, off_1), (on_0, off_0) = halves.values()
        if not (on_0 | off_1) & (off_0 | on_1):
            return self.gate("xor", literal, self.build(on_0 | off_1, off_0 | on_1, rest))
        return None

    def split(self, on: int, off: int, x: Literal, rest: list[int]) -> Literal:
        """Build the half where `x` is false, then what must change where it is true."""
        base = self.build(self.given(on, x ^ 1), self.given(off, x ^ 1), rest)
        on, off, truth = self.given(on, x), self.given(off, x), self.truth[base]
        raised, lowered = on & ~truth, off & truth
        if not lowered:
            return self.either(base, self.gate("and", x, self.build(raised, off, rest)))
        if not raised:
            return self.gate("and", base, self.gate("and", x, self.build(lowered, on, rest)) ^ 1)
        changed = raised | lowered
        if self.chance.getrandbits(1):
            change = self.build(changed, (on | off) & ~changed, rest)
        else:
            change = self.gate("xor", base, self.build(on, off, rest))
        return self.gate("xor", base, self.gate("and", x, change))

    def cost(self, outputs: list[Literal]) -> int:
        """Count the gates, and the three-input operations that they can be joined into."""
        first = len(self.inputs) + 1
        leaves: dict[int, set[int]] = {}
        for signal, (_, *operands) in enumerate(self.gates, first):
            a, b = (literal >> 1 for literal in operands)
            wide_a, wide_b = leaves.get(a, {a}), leaves.get(b, {b})
            choices = (wide_a | wide_b, wide_a | {b}, {a} | wide_b, {a, b})
            leaves[signal] = next(choice for choice in choices if len(choice) <= 3)
        joined = {literal >> 1 for literal in outputs}
        for signal in reversed(leaves):
            if signal in joined:
                joined |= leaves[signal]
        return len(self.gates) + 2 * sum(signal >= first for signal in joined)
