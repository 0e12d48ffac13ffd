"""Move arrays between backends, and check what users pass as grids and counts."""

import operator
from typing import Any

import numpy as np

from cagpu_backends.dispatch import backend_named, backend_of
from cagpu_backends.protocol import Array, Backend, Window
from cagpu_backends.tensors import as_tensor, from_tensor, tensor_device


def asarray(x: Any, backend: str = "auto") -> Array:
    """Put an array of any backend, or a nested list, on a backend. Its type of element is kept.

    Parameters
    ----------
    x : NumPy, CuPy or JAX array, PyTorch tensor, or nested lists
    backend : {"auto", "numpy", "cupy", "jax"}
    """
    return moved_to(backend_named(backend), x)


def to_numpy(x: Any) -> np.ndarray:
    """Bring `x`, an array of any backend or a PyTorch tensor, to the host."""
    return backend_of(x).to_numpy(unmasked(x))


def handed_back(result: Array, device: Any) -> Any:
    """A result as the kind of array that came in: a tensor, if that had a `tensor_device`."""
    return result if device is None else as_tensor(result, device)


def moved_to(backend: Backend, x: Any, name: str = "the array") -> Array:
    """Move an array to a backend, through the host only if it comes from another library."""
    if type(x) is np.ndarray and backend.is_host and x.dtype.kind in "biuf":
        return x
    if hasattr(x, "on_its_topology"):
        raise TypeError(
            f"{name} is a Pattern. Run it with Simulation.from_pattern, or pass "
            "`.place(shape)`, which is a grid with the pattern in its middle."
        )
    x = computed(x)
    if type(x) is not np.ndarray and (backend_of(x).name != backend.name or backend.xp is np):
        try:
            x = backend_of(x).to_numpy(unmasked(x, name))
        except ValueError as error:
            if "inhomogeneous" not in str(error):
                raise
            raise ValueError(f"{name} is ragged; all its rows must have one length.") from None
    if isinstance(x, np.ndarray) and x.dtype.kind not in "biuf":
        raise TypeError(f"{name} holds {x.dtype} values; it must hold whole or real numbers.")
    with backend.active():
        return backend.asarray(x)


def computed(x: Any) -> Any:
    """Turn a tensor, or an array that is worked out on demand, into one of a backend.

    Dask's arrays become NumPy's, with any mask.
    """
    if tensor_device(x) is not None:
        return from_tensor(x)
    if hasattr(x, "__dask_graph__"):
        return x.compute()
    is_lazy = hasattr(x, "__array__") and backend_of(x).xp is np
    return np.asanyarray(x) if is_lazy else x


def unmasked(x: Any, name: str = "the array") -> Any:
    """Refuse masked cells, whose hidden values would otherwise be used."""
    if isinstance(x, list | tuple) and x and not np.isscalar(x[0]):
        return [unmasked(part, name) for part in x]
    x = computed(x)
    if isinstance(x, np.ma.MaskedArray) and np.ma.is_masked(x):
        raise ValueError(
            f"{name} has masked cells. Say what they hold, for example with `.filled(0)`."
        )
    return x


def as_cells(
    backend: Backend, grid: Any, states: int = 256, owner: object = "a grid", name: str = "grid"
) -> Array:
    """Check that a grid holds only states below `states`, which `owner` has; return it as bytes."""
    grid = moved_to(backend, grid, name)
    kind = grid.dtype.kind
    if kind not in "biuf" and grid.dtype.name != "bfloat16":
        raise TypeError(f"{name} holds {grid.dtype} values; it must hold whole numbers.")
    if not grid.size:
        raise ValueError(
            f"{name} has shape {grid.shape}, and so no cells; every axis needs one at least."
        )
    if kind == "b":
        with backend.active():
            return grid.astype(np.uint8)
    if grid.dtype == np.uint8 and states == 256:
        return grid
    if backend.is_host and grid.dtype == np.uint8 and grid.max() < states:  # the usual case
        return grid
    if backend.is_traced(grid):
        return _traced_cells(backend, grid, states, owner, name)
    with backend.concrete():
        lowest = 0 if kind == "u" else grid.min().item()
        highest = grid.max().item()
        in_range = lowest >= 0 and highest < states
        cells = grid.astype(np.uint8, copy=False) if in_range else grid
        if kind not in "iu":
            is_whole = grid == (cells if in_range else backend.xp.floor(grid))
            if not is_whole.all():
                raise ValueError(
                    f"{name} holds {grid[~is_whole][0].item()}, but states are whole numbers. For "
                    f"two states, pass `{name} > 0.5`."
                )
    if not in_range:
        hint = "Renumber the states, or give a rule of your own more, with states=."
        if highest == 255:
            hint = f"For a black-and-white image, pass `{name} > 0`."
        raise ValueError(
            f"{name} holds state {lowest if lowest < 0 else highest}, but {owner} has states 0 to "
            f"{states - 1}. {hint}"
        )
    return cells


def _traced_cells(backend: Backend, grid: Array, states: int, owner: object, name: str) -> Array:
    """`as_cells` inside jit, vmap or grad, where the values are known only when the code runs."""
    if grid.dtype.kind not in "iu":
        raise TypeError(
            f"{name} holds {grid.dtype} values inside jit, vmap or grad. States are whole numbers "
            f"and have no gradient; pass `{name} > 0.5` or `{name}.astype('uint8')`."
        )
    highest = min(states - 1, np.iinfo(grid.dtype).max)
    is_wrong = ((grid < 0) | (grid > highest)).any()
    message = f"{name} holds a value that is no state: {owner} has states 0 to {states - 1}."
    return backend.failing_if(is_wrong, message, grid.astype(np.uint8))


def check_int(name: str, value: Any, least: int = 0, bits: int = 63) -> int:
    """Check a count, which must be below `2**bits`."""
    if type(value) is int and least <= value < 1 << bits:
        return value
    try:
        number = operator.index(value.item() if getattr(value, "shape", 0) == () else value)
    except TypeError:
        number = None
    if number is None or isinstance(value, bool):
        raise TypeError(f"{name} is {value!r}; give a whole number from {least} up.")
    if not least <= number < 1 << bits:
        raise ValueError(
            f"{name} is {number}; give a whole number from {least} up, below 2**{bits}."
        )
    return number


def as_shape(shape: Any) -> tuple[int, ...]:
    """Check a shape, which may be a single length."""
    lengths = tuple(shape) if np.iterable(shape) and not isinstance(shape, str) else (shape,)
    checked = tuple(check_int(f"a length in shape {lengths}", length, 1) for length in lengths)
    if not checked:
        raise ValueError("shape is (); give one length at least, such as (64, 64).")
    return checked


def window_on(shape: tuple[int, ...], window: Any) -> Window:
    """Check slices for the first axes of an array, and give every axis a start and a stop."""
    window = () if window is None else window
    parts = window if isinstance(window, tuple) else (window,)
    if len(parts) <= len(shape) and all(isinstance(part, slice) for part in parts):
        parts += (slice(None),) * (len(shape) - len(parts))
        spans = [range(length)[part] for length, part in zip(shape, parts, strict=True)]
        if all(span.step == 1 and span for span in spans):
            return tuple(slice(span.start, span.stop) for span in spans)
    raise ValueError(
        f"window is {window!r}; give slices without steps that hold cells of shape {shape}, such "
        "as np.s_[:9, 5:20]."
    )
