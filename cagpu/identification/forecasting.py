"""Apply a fitted model to a map as it was observed: with any codes, missing cells and type."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import reduce
from operator import or_
from typing import Any

import numpy as np

from cagpu.arrays import computed, handed_back, moved_to
from cagpu.identification.allocation import Plan, allocate
from cagpu.identification.classes import Classes, fill_missing
from cagpu.identification.driven import Driven
from cagpu.identification.fitted import FittedModel
from cagpu.identification.inputs import as_driver
from cagpu.identification.layers import Corners, Frames, Layer
from cagpu.identification.models import Blocks, Spread, Sum
from cagpu.identification.samples import CENTRE, TARGET
from cagpu.rules.convolution import padded
from cagpu_backends.dispatch import backend_of
from cagpu_backends.operations import Offset
from cagpu_backends.protocol import Array
from cagpu_backends.tensors import tensor_device


class ObservedMap:
    """A user's map or batch of maps, as states. Get one from `observed_map`."""

    def __init__(self, grid: Any, classes: Classes, ndim: int) -> None:
        self.backend = backend_of(grid)
        self._device = tensor_device(grid)
        grid = computed(grid)
        self._is_masked = isinstance(grid, np.ma.MaskedArray)
        self._grid = grid if self._is_masked else moved_to(self.backend, grid, "grid")
        self._ndim = ndim
        if self._grid.ndim < ndim or not self._grid.size:
            raise ValueError(f"grid has shape {self._grid.shape}, but the rule has {ndim} axes.")
        with self.backend.active():
            self._codes = self.backend.asarray(np.array(classes.codes))
            self.cells, self.left_alone = self._encode(classes)

    def drivers(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """Check some inputs against the map, and move them to its backend."""
        return {
            name: as_driver(self.backend, name, values, self.cells.shape, self._ndim)
            for name, values in inputs.items()
        }

    def decode(self, cells: Array) -> Any:
        """Turn states into the kind of map that came in."""
        result = self._codes.take(cells.clip(0, len(self._codes) - 1)).astype(self._grid.dtype)
        if self.left_alone is not None:
            where = np.ma.where if self._is_masked else self.backend.xp.where
            result = where(self.left_alone, self._grid, result)
        return self.hand_back(result)

    def hand_back(self, result: Array) -> Any:
        """Make an array a tensor, if the map was one."""
        return handed_back(result, self._device)

    def _encode(self, classes: Classes) -> tuple[Array, Array]:
        """Turn codes into states, with one more state for cells that are missing or of no class.

        Also return where those are, or None.
        """
        xp = self.backend.xp
        codes = self._codes
        values, left_alone = fill_missing(
            self.backend, self._grid, classes.nodata, classes.codes[0]
        )
        cells = xp.searchsorted(codes, values).clip(0, len(codes) - 1)
        is_unseen = codes.take(cells) != values
        if is_unseen.any():
            is_whole = values == xp.floor(values)
            if not is_whole.all():
                raise ValueError(
                    f"grid holds {values[~is_whole][0].item()}, but classes are whole numbers. If "
                    "it marks missing cells, pass it to `identify` as nodata=."
                )
            left_alone = is_unseen if left_alone is None else left_alone | is_unseen
        if left_alone is not None:
            cells = xp.where(left_alone, len(codes), cells)
        return cells.astype(np.uint8), left_alone


@contextmanager
def observed_map(grid: Any, classes: Classes, ndim: int) -> Iterator[ObservedMap]:
    """A context with a checked map, in which its device is the current one."""
    observed = ObservedMap(grid, classes, ndim)
    with observed.backend.active():
        yield observed


@dataclass(frozen=True, kw_only=True)
class Forecaster:
    """Works out the odds of every cell of a map, on the map's device."""

    fitted: FittedModel
    driven: Driven | None
    candidates: Sequence[Offset]
    boundary: tuple[str, ...]
    observed: ObservedMap
    inputs: Mapping[str, Array]

    def odds(self, cells: Array, generation: int) -> Array:
        """`[class, place]` for the states `(*batch, *space)`. Where it is open, nothing changes."""
        backend = self.observed.backend
        states = self.fitted.model.states
        read, is_unknown = self._read(cells, generation)
        probabilities = (self.driven or self.fitted).probabilities(read, backend).T
        is_unknown = is_unknown | backend.xp.isnan(probabilities[0])
        unchanged = backend.xp.arange(states)[:, None] == cells.ravel()
        return backend.xp.where(is_unknown, unchanged, probabilities).astype(np.float32)

    def rank(
        self, plans: list[Plan], steps: int, generation: int, rng: np.random.Generator
    ) -> Array:
        """The states after some steps of ranked allocation, with a plan for each member."""
        backend = self.observed.backend
        cells = self.observed.cells
        size = math.prod(cells.shape[-len(self.boundary) :])
        for step in range(steps):
            odds = self.odds(cells, generation + step).reshape(-1, len(plans), size)
            members = zip(cells.reshape(-1, size), odds.swapaxes(0, 1), plans, strict=True)
            later = [allocate(backend, *member, steps - step, rng) for member in members]
            cells = backend.xp.stack(later).reshape(cells.shape)
        return cells

    def _read(self, cells: Array, generation: int) -> tuple[dict[int, Array], Array]:
        """The cells of the sample at each place, as flat arrays, and where a needed one is missing.

        A missing neighbour adds nothing to a sum or a count.
        """
        backend = self.observed.backend
        model = self.fitted.model
        used = self.driven.cells if self.driven else model.cells
        offsets = {cell: self.candidates[cell][1:] for cell in used}
        offsets[CENTRE] = (0,) * len(self.boundary)
        reach = int(np.abs(list(offsets.values())).max())
        extended = cells
        for axis, kind in enumerate(self.boundary, start=-len(self.boundary)):
            extended = padded(backend, extended, axis, reach, kind)

        summed = model.summed if isinstance(model, Sum | Spread) else ()
        is_counted = isinstance(model, Spread) or getattr(model, "counted_state", None) is not None
        space = cells.shape[-len(self.boundary) :]
        read = {}
        unknown = []
        for cell, offset in offsets.items():
            window = (
                slice(reach + n, reach + n + side) for n, side in zip(offset, space, strict=True)
            )
            values = extended[(..., *window)].ravel()
            is_missing = values == model.states
            is_harmless = cell in summed and is_counted  # since it is not the counted state
            read[cell] = values if is_harmless else values * ~is_missing
            if cell not in summed:
                unknown.append(is_missing)
        read[TARGET] = read[CENTRE]

        frames = Frames(
            backend=backend,
            cells=cells[None],
            missing=None,  # their state is no class
            start=generation,
            boundary=self.boundary,
            inputs=self.inputs,
        )
        for cell, layer in self._layers.items():
            values, is_missing = layer.values(frames)
            read[cell] = backend.xp.broadcast_to(values, frames.cells.shape).ravel()
            if is_missing is not None:
                unknown.append(backend.xp.broadcast_to(is_missing, frames.cells.shape).ravel())
        return read, reduce(or_, unknown)

    @property
    def _layers(self) -> Mapping[int, Layer]:
        model = self.fitted.model
        if isinstance(model, Blocks):
            return {model.corner_cell: Corners()}  # the generation allows for any slips
        return self.driven.layers if self.driven else {}
