"""Rules that no table of neighbourhoods holds: those with drivers, and general block rules.

Each is a NumPy function of one step, for `Rule.from_step`. It runs on frames of `frame_states`
states, of which `codes` are the classes. A state that is no code stays as it is.
"""

from collections.abc import Callable, Sequence
from functools import reduce
from inspect import Parameter, Signature
from itertools import accumulate, product
from operator import or_
from typing import Any

import numpy as np

from cagpu.counting import Label
from cagpu.identification.driven import Driven
from cagpu.identification.fitted import OPEN, FittedModel
from cagpu.identification.layers import InputBins, Layer, WindowBins
from cagpu.identification.models import Blocks, Model, Sum
from cagpu.rules.neighbour_sum import neighbour_sum
from cagpu.rules.rule import Rule
from cagpu_backends.operations import Offset

# An array, or what stands for one while a step is traced.
Traced = Any


def driven_rule(
    driven: Driven,
    on_cells: Model,
    candidates: Sequence[Offset],
    codes: Sequence[int],
    frame_states: int,
    stochastic: bool,
    input_names: Sequence[str],
) -> Rule:
    """A rule that draws, or takes the likeliest class. Inputs that do not matter are optional."""
    ndim = len(candidates[0]) - 1
    no_class = len(codes)
    summed = on_cells.summed if isinstance(on_cells, Sum) else ()

    def step(x: Traced, /, rng: Any, **inputs: Traced) -> Traced:
        classes = np.take(_class_table(codes, frame_states), x)
        cells = {cell: _at(classes, candidates[cell][1:]) for cell in driven.cells}
        unknown = [classes == no_class, *(np.isnan(inputs[name]) for name in driven.input_names)]
        unknown += [cells[cell] == no_class for cell in cells if cell not in summed]
        bins = {
            cell: _bins(layer, classes, inputs, np.take) for cell, layer in driven.layers.items()
        }

        def label_of(label: Label) -> Traced:
            """What is no class adds nothing to a label."""
            digits = {cell: np.where(each == no_class, 0, each) for cell, each in cells.items()}
            digits |= bins
            terms = [digits[cell] * weight for cell, weight in label.states]
            terms += [(cells[cell] == label.wanted) * weight for cell, weight in label.matches]
            return sum(terms)

        old = np.minimum(classes, no_class - 1)
        odds = driven.odds(old, label_of, look_up=np.take)
        new = _drawn(odds, rng.random(x.shape)) if stochastic else _likeliest(odds)
        return np.where(reduce(or_, unknown), x, np.take(codes, new))

    # A rule's inputs are the parameters of its function, and only the data tells their names.
    grid_name = "_" * max(map(len, input_names), default=0) + "x"
    required = [grid_name, "rng", *driven.input_names]
    optional = [name for name in input_names if name not in required]
    parameters = [Parameter(name, Parameter.POSITIONAL_OR_KEYWORD) for name in required]
    parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=0) for name in optional]
    step.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return Rule.from_step(step, states=frame_states, ndim=ndim)


def block_rule(
    fitted: FittedModel, codes: Sequence[int], frame_states: int, stochastic: bool
) -> Rule:
    """A Margolus rule whose blocks lie in generation 0 as they did in the first frame."""
    model = fitted.model
    assert isinstance(model, Blocks)
    states = model.states
    first_row, first_column = divmod(model.phase, 2)
    outcomes = fitted.outcomes()
    frequencies = np.nan_to_num(fitted.frequencies()).astype(np.float32)
    is_open = ~frequencies.any(axis=1) if stochastic else outcomes == OPEN

    def step(x: Traced, rng: Any, generation: Traced, position: Traced) -> Traced:
        classes = np.take(_class_table(codes, frame_states), x)
        is_lower = (position[0] + generation + first_row) % 2
        is_right = (position[1] + generation + first_column) % 2

        def in_block(row: int, column: int) -> Traced:
            """The cell in one corner of each cell's block."""
            by_row = [
                np.where(is_right, _at(classes, (down, column - 1)), _at(classes, (down, column)))
                for down in (row - 1, row)
            ]
            return np.where(is_lower, *by_row)

        block = [in_block(row, column) for row, column in product((0, 1), repeat=2)]
        digits = [np.minimum(each, states - 1) * states**place for place, each in enumerate(block)]
        label = sum(digits) + (2 * is_lower + is_right) * states**4
        if stochastic:
            new = _drawn([np.take(column, label) for column in frequencies.T], rng.random(x.shape))
        else:
            new = np.take(np.maximum(outcomes, 0), label)
        is_kept = reduce(or_, [each == states for each in block], np.take(is_open, label))
        return np.where(is_kept, x, np.take(codes, new))

    return Rule.from_step(step, states=frame_states)


def _class_table(codes: Sequence[int], frame_states: int) -> np.ndarray:
    """The class of each state, or the number of classes if it has none."""
    table = np.full(frame_states, len(codes), np.int32)
    table[list(codes)] = range(len(codes))
    return table


def _at(cells: Traced, offset: Offset) -> Traced:
    """Each cell's neighbour at an offset."""
    return np.roll(cells, tuple(-n for n in offset), tuple(range(len(offset))))


def _bins(
    layer: Layer, classes: Traced, inputs: dict[str, Traced], take: Callable[..., Traced]
) -> Traced:
    """What `Layer.values` gives. Only the `np.take` of the step itself is traced."""
    if isinstance(layer, InputBins):
        return sum((inputs[layer.name] > edge).astype(np.int32) for edge in layer.edges)
    assert isinstance(layer, WindowBins)
    count = neighbour_sum(classes == layer.state, "moore", layer.radius, ndim=layer.ndim)
    return take(layer.bin_of_count.astype(np.int32), count)


def _drawn(weights: list[Traced], uniform: Traced) -> Traced:
    """An index, with chances in proportion to some weights."""
    *bounds, total = accumulate(weights)
    drawn = uniform * total
    # Rounding may lift a draw to the total, which must not reach a last index without weight.
    return sum(((drawn >= bound) & (bound < total)).astype(np.int32) for bound in bounds)


def _likeliest(weights: list[Traced]) -> Traced:
    """The index of the greatest weight; of several, the first."""
    best: Traced = 0
    greatest = weights[0]
    for index, weight in enumerate(weights[1:], start=1):
        best = np.where(weight > greatest, index, best)
        greatest = np.maximum(greatest, weight)
    return best
