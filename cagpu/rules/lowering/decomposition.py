"""Build Boolean functions from AND and XOR gates, by Shannon decomposition.

A function is split on one input into its two cofactors: what it is where that input is false, and
where it is true. Each has one input fewer, and is built in the same way. Before any split, the
function is looked for among the signals that exist (resubstitution), and the don't-cares make it
likelier that one fits.
"""

import random
from dataclasses import dataclass
from itertools import combinations

from cagpu.rules.algebra import NeedsIntegersError
from cagpu_backends.operations import Op

MOST_GATES = 700
# Signals among which a pair is sought for an AND. More finds more, in quadratic time.
_MOST_COVERS = 24

Cases = int
"""A set of rows of a truth table, with bit `n` for row `n`. In row `n`, input `i` is bit `i` of
`n`."""
Literal = int
"""Twice the number of a signal, plus 1 if it is inverted. Signal 0 is false; then come the inputs,
and then the gates."""


@dataclass(slots=True)
class Gate:
    """The AND or the XOR of two literals."""

    op: Op
    a: Literal
    b: Literal


@dataclass(slots=True)
class Target:
    """A function that must be true in `on` and false in `off`. Other cases are don't-cares."""

    on: Cases
    off: Cases


class Circuit:
    """The gates of one attempt. `inputs` are the cases in which each input is true."""

    def __init__(self, inputs: list[Cases], case_count: int, rng: random.Random) -> None:
        self.gates: list[Gate] = []
        self._input_count = len(inputs)
        self._all_cases = (1 << case_count) - 1
        self._rng = rng
        # By literal: the cases in which it is true, and a bit for each input that it reads.
        self._true_in: list[Cases] = []
        self._support: list[int] = []
        self._add_signal(true_in=0, support=0)
        for i, cases in enumerate(inputs):
            self._add_signal(cases, support=1 << i)

    def build(self, target: Target, inputs: list[int]) -> Literal:
        """Make a signal for a target from these inputs alone, splitting on them in their order."""
        found = self._resubstitute(target, inputs)
        if found is not None:
            return found
        target, inputs = self._drop_needless_inputs(target, inputs)
        for i in inputs:
            found = self._factor_out(target, _input_literal(i), _without(inputs, i))
            if found is not None:
                return found
        pivot = _input_literal(inputs[0]) ^ self._rng.getrandbits(1)
        return self._split(target, pivot, inputs[1:])

    def cost(self, outputs: list[Literal]) -> int:
        """Count the gates, and twice the three-input operations that they can be joined into."""
        first_gate = self._input_count + 1
        # For each gate, up to three signals from which one operation computes it.
        cuts: dict[int, set[int]] = {}
        for signal, gate in enumerate(self.gates, first_gate):
            a, b = gate.a >> 1, gate.b >> 1
            cut_a, cut_b = cuts.get(a, {a}), cuts.get(b, {b})
            deepest_first = (cut_a | cut_b, cut_a | {b}, {a} | cut_b, {a, b})
            cuts[signal] = next(cut for cut in deepest_first if len(cut) <= 3)
        needed = {literal >> 1 for literal in outputs}
        for signal in reversed(cuts):
            if signal in needed:
                needed |= cuts[signal]
        operations = sum(signal >= first_gate for signal in needed)
        return len(self.gates) + 2 * operations

    def _resubstitute(self, target: Target, inputs: list[int]) -> Literal | None:
        """Meet a target with a signal that exists, or with one new gate on two of them."""
        other_inputs = ~sum(1 << i for i in inputs)
        care_set = target.on | target.off
        # Of the literals that differ only in don't-cares, the oldest is kept.
        usable = {
            self._true_in[literal] & care_set: literal
            for literal in reversed(range(len(self._true_in)))
            if not self._support[literal] & other_inputs
        }
        on = target.on
        if on in usable:
            return usable[on]
        for cases, literal in usable.items():
            if cases ^ on in usable:
                return self._xor(literal, usable[cases ^ on])
        for inversion, wanted in ((0, on), (1, target.off)):
            covers = [cases for cases in usable if cases & wanted == wanted]
            for a, b in combinations(covers[-_MOST_COVERS:], 2):
                if a & b == wanted:
                    return self._and(usable[a], usable[b]) ^ inversion
        return None

    def _drop_needless_inputs(self, target: Target, inputs: list[int]) -> tuple[Target, list[int]]:
        """Spend don't-cares on ignoring inputs. Return the stricter target and the inputs left."""
        needed = []
        for i in inputs:
            on = self._whatever_input(target.on, i)
            off = self._whatever_input(target.off, i)
            if on & off:
                needed.append(i)
            else:
                target = Target(on, off)
        return target, needed

    def _factor_out(self, target: Target, x: Literal, rest: list[int]) -> Literal | None:
        """Build a target as one gate between the input `x` and a function of the rest, if it is."""
        if_true = self._cofactor(target, x)
        if_false = self._cofactor(target, _not(x))
        for literal, here, elsewhere in ((x, if_true, if_false), (_not(x), if_false, if_true)):
            if not here.on:
                return self._and(_not(literal), self.build(elsewhere, rest))
            if not here.off:
                return self._or(literal, self.build(elsewhere, rest))
        xor_with_x = Target(on=if_false.on | if_true.off, off=if_false.off | if_true.on)
        if not xor_with_x.on & xor_with_x.off:
            return self._xor(x, self.build(xor_with_x, rest))
        return None

    def _split(self, target: Target, x: Literal, rest: list[int]) -> Literal:
        """Build the cofactor where `x` is false, and then correct it where `x` is true."""
        base = self.build(self._cofactor(target, _not(x)), rest)
        if_true = self._cofactor(target, x)
        must_rise = if_true.on & ~self._true_in[base]
        must_fall = if_true.off & self._true_in[base]
        if not must_fall:
            rise = self.build(Target(on=must_rise, off=if_true.off), rest)
            return self._or(base, self._and(x, rise))
        if not must_rise:
            fall = self.build(Target(on=must_fall, off=if_true.on), rest)
            return self._and(base, _not(self._and(x, fall)))
        # Either form may be the smaller, so the attempts try both.
        if self._rng.getrandbits(1):  # Davio's: build the difference of the cofactors
            must_flip = must_rise | must_fall
            must_stay = (if_true.on | if_true.off) & ~must_flip
            flip = self.build(Target(on=must_flip, off=must_stay), rest)
        else:  # Shannon's: build the other cofactor, and choose between the two
            flip = self._xor(base, self.build(if_true, rest))
        return self._xor(base, self._and(x, flip))

    def _cofactor(self, target: Target, x: Literal) -> Target:
        """What a target is where an input's literal is true, as a function that ignores it."""
        on = target.on & self._true_in[x]
        off = target.off & self._true_in[x]
        # Copy each case to the one that differs from it only in this input.
        distance = 1 << ((x >> 1) - 1)
        if x & 1:
            return Target(on | (on << distance), off | (off << distance))
        return Target(on | (on >> distance), off | (off >> distance))

    def _whatever_input(self, cases: Cases, i: int) -> Cases:
        """These cases, and those that differ from them only in input `i`."""
        where_true = cases & self._true_in[_input_literal(i)]
        where_false = cases ^ where_true
        distance = 1 << i
        return cases | (where_true >> distance) | (where_false << distance)

    def _and(self, a: Literal, b: Literal) -> Literal:
        return self._add_gate(Gate(Op.AND, a, b), self._true_in[a] & self._true_in[b])

    def _or(self, a: Literal, b: Literal) -> Literal:
        return _not(self._and(_not(a), _not(b)))

    def _xor(self, a: Literal, b: Literal) -> Literal:
        return self._add_gate(Gate(Op.XOR, a, b), self._true_in[a] ^ self._true_in[b])

    def _add_gate(self, gate: Gate, true_in: Cases) -> Literal:
        """Add a gate, unless an equal signal exists that reads no other inputs."""
        if len(self.gates) == MOST_GATES:
            raise NeedsIntegersError
        support = self._support[gate.a] | self._support[gate.b]
        if true_in in self._true_in:
            equal = self._true_in.index(true_in)
            if not self._support[equal] & ~support:
                return equal
        self.gates.append(gate)
        return self._add_signal(true_in, support)

    def _add_signal(self, true_in: Cases, support: int) -> Literal:
        literal = len(self._true_in)
        self._true_in += [true_in, true_in ^ self._all_cases]
        self._support += [support, support]
        return literal


def _input_literal(i: int) -> Literal:
    return 2 * (i + 1)


def _not(literal: Literal) -> Literal:
    return literal ^ 1


def _without(inputs: list[int], dropped: int) -> list[int]:
    return [i for i in inputs if i != dropped]
