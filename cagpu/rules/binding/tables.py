"""Compute the nodes that serve as tables or as weights. NumPy does that, once for each variant."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from cagpu.rules.binding.givens import Given, Known, table_name
from cagpu.rules.binding.terms import UnsupportedError
from cagpu.rules.graph import Graph, Node
from cagpu.rules.neighbour_sum import checked_weights
from cagpu.rules.neighbourhoods import named_weights

ONLY_NUMBERS = "It is an input, or is used again under another name. Write a = a + b, not a += b."


def table_at(graph: Graph, position: int, givens: Mapping[str, Given]) -> np.ndarray:
    """The value of a node that depends on no cell, as `[variant, ...]`."""
    variants = _each_variant(graph, position, givens)
    try:
        return np.array(variants)
    except ValueError:
        raise UnsupportedError("A table has a different shape for some inputs.") from None


def weights_at(graph: Graph, node: Node, givens: Mapping[str, Given]) -> np.ndarray:
    """Those of a "neighbour_sum", with an axis for each of the grid's."""
    if node.detail:
        weights = named_weights(*node.detail)
    else:
        variants = table_at(graph, node.operands[1], givens)
        if (variants != variants[0]).any():
            raise UnsupportedError("All the grids of a batch need the same weights.")
        try:
            weights = checked_weights(variants[0])
        except ValueError as error:
            raise UnsupportedError(str(error)) from None
    if weights.ndim > graph.ndim:
        raise UnsupportedError(f"The weights have shape {weights.shape}, with too many axes.")
    return weights.reshape((1,) * (graph.ndim - weights.ndim) + weights.shape)


def _each_variant(graph: Graph, position: int, givens: Mapping[str, Given]) -> list[Any]:
    op, operands, detail = graph.nodes[position]
    if op == "number":
        value, dtype = detail
        return [np.dtype(dtype).type(value) if dtype else value]
    if op == "array":
        return [graph.arrays[detail]]
    if op == "input":
        given = givens.get(table_name(detail)) or givens[detail]
        if not isinstance(given, Known):
            raise UnsupportedError(f"{detail} makes a table or weights, so it must have a value.")
        return given.array.tolist() if given.is_weak else list(given.array)
    if op not in ("ufunc", "where", "cast", "index", "stack", "reduce", "number_only"):
        raise UnsupportedError(
            "A table or an array of weights can depend on numbers and inputs alone. To let each "
            "cell choose among grids, use np.choose or np.where."
        )
    columns = [_each_variant(graph, each, givens) for each in operands]
    count = max(map(len, columns))
    rows = zip(*(column * (count // len(column)) for column in columns), strict=True)
    try:
        return [_computed(op, detail, *row) for row in rows]
    except (TypeError, ValueError, IndexError, OverflowError) as error:
        raise UnsupportedError(f"NumPy cannot compute this: {error}") from None


def _computed(op: str, detail: Any, *operands: Any) -> Any:
    first, *others = operands
    if op == "number_only":
        if np.ndim(first):
            raise UnsupportedError(f"This changes an array in place. {ONLY_NUMBERS}")
        return first
    if op == "cast":
        return np.asarray(first).astype(detail)
    if op == "index":
        return np.asarray(first)[tuple(others)]
    if op == "stack":
        return np.array(operands)
    return getattr(np, "where" if op == "where" else detail)(*operands)
