"""Measures by name or by function, as simulations and sweeps take them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from cagpu.arrays import handed_back, to_numpy
from cagpu.measures import grids
from cagpu_backends.protocol import Array

Measure = str | Callable[[Any], Any]


@dataclass(frozen=True)
class batched:
    """Wrap a function that turns a batch `(n, *space)` into `n` numbers, to be called once.

    Parameters
    ----------
    function : callable
    """

    function: Callable[[Any], Any]

    def __call__(self, cells: Any) -> Any:
        return self.function(cells)


@dataclass(frozen=True)
class versioned:
    """Vouch for a measure, so that a resumed sweep trusts its version and does not test it.

    Use it for a function that is random, and raise the version whenever you change the function.
    A function without a version counts as version 0.

    Parameters
    ----------
    function : callable
    version : int or str
    """

    function: Callable[[Any], Any]
    version: int | str

    def __post_init__(self) -> None:
        if not callable(self.function) or not isinstance(self.version, int | str):
            raise TypeError(
                f"versioned takes a function and a whole number or text, not {self.function!r:.60} "
                f"and {self.version!r:.60}."
            )

    def __call__(self, cells: Any) -> Any:
        return self.function(cells)


def layers_of(measure: Measure) -> list[Any]:
    """A measure, and whatever `batched` and `versioned` wrap inside it, from the outside in."""
    layers: list[Any] = [measure]
    while isinstance(layers[-1], batched | versioned):
        layers.append(layers[-1].function)
    return layers


def version_of(measure: Measure) -> str | None:
    """The version that a user has given a measure, if any."""
    versions = (each.version for each in layers_of(measure) if isinstance(each, versioned))
    return next(map(str, versions), None)


def _box_size(cells: Array, ndim: int) -> np.ndarray:
    return np.diff(to_numpy(grids.bounding_box(cells, ndim=ndim))).prod(axis=(1, 2))


OF_GRIDS: dict[str, Callable[..., Any]] = {
    name: getattr(grids, name)
    for name in (
        "population",
        "density",
        "entropy",
        "block_entropy",
        "mean_information_gain",
        "mutual_information",
        "compressed_size",
        "symmetry",
    )
} | {"bounding_box": _box_size}


def checked_measures(measures: Any, others: tuple[str, ...]) -> dict[str, Measure]:
    """Name each measure. `others` are the further names that the caller works out itself."""
    if not isinstance(measures, Mapping):
        listed = [measures] if isinstance(measures, str) or callable(measures) else list(measures)
        names = list(map(_name_of, listed))
        if len(set(names)) < len(names):
            raise ValueError(
                f"The measures {names} share a name. Pass a mapping from names to measures."
            )
        measures = dict(zip(names, listed, strict=True))
    for measure in measures.values():
        if not callable(measure) and measure not in (*OF_GRIDS, *others):
            raise ValueError(
                f"{measure!r} is no measure; give a function of a grid, or one of "
                f"{(*OF_GRIDS, *others)}."
            )
    named = {str(name): measure for name, measure in measures.items()}
    if "generation" in named or len(named) < len(measures):
        raise ValueError(
            f"The measures are called {list(measures)}, but 'generation' is already the name of a "
            "column, and no two may be alike. Pass a mapping with other names."
        )
    return named


def _name_of(measure: Measure) -> str:
    if isinstance(measure, str):
        return measure
    return getattr(layers_of(measure)[-1], "__name__", "measure")


def measured(measure: Measure, cells: Array, tensor_device: Any = None) -> np.ndarray:
    """A number for each of `cells[member, *space]`. A `tensor_device` gives functions tensors."""
    if isinstance(measure, str):
        return to_numpy(OF_GRIDS[measure](cells, ndim=cells.ndim - 1))
    cells = handed_back(cells.copy(), tensor_device)  # a user's function may change its argument
    if any(isinstance(each, batched) for each in layers_of(measure)):
        values = to_numpy(measure(cells))
    else:
        values = np.array([to_numpy(measure(grid)) for grid in cells])
    if values.shape[:1] == (values.size,):  # a model's last layer gives a row of one number
        values = values.ravel()
    if values.shape != (len(cells),) or values.dtype.kind not in "biuf":
        raise ValueError(
            f"A measure must give one number for each grid, but {measure!r} gave {values.dtype} of "
            f"shape {values.shape[1:]}."
        )
    return values
