"""Call a step function on stand-ins, and keep what its result depends on as a `Graph`."""

import inspect
import random
import sys
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from cagpu.rules.checks import on_host
from cagpu.rules.graph import FILLED_IN, Graph, Node
from cagpu.rules.neighbourhoods import MOST_RADIUS
from cagpu.rules.tracing.capturing import OWN_DRAWS, Capture
from cagpu.rules.tracing.chance import TracedGenerator
from cagpu.rules.tracing.functions import FUNCTIONS, GridStack
from cagpu.rules.tracing.memory import NO_MEMORY
from cagpu.rules.tracing.recording import TraceError, first_users_line, line_of
from cagpu.rules.tracing.traced import NeedsValueError, Recording, Traced
from cagpu_backends.program import needed_for

_NO_DEFAULT = inspect.Parameter.empty


def trace(step: Callable[..., Any], states: int, ndim: int) -> Graph:
    """The graph of a function. A parameter is fixed at its default if Python needs its value."""
    if not callable(step):
        raise TypeError(f"step is {step!r:.60}; give a function from a grid to the next grid.")
    parameters = _parameters_of(step)
    defaults = {
        name: value
        for name, default in parameters.items()
        if name not in FILLED_IN and (value := _as_input(default)) is not None
    }
    fixed = {
        name: "its default is no number and no array"
        for name, default in parameters.items()
        if name not in (*FILLED_IN, *defaults) and default is not _NO_DEFAULT
    }
    while True:
        try:
            recording, result = _call(step, parameters, fixed, ndim)
            break
        except NeedsValueError as error:
            if not error.sources or not error.sources <= defaults.keys() - fixed.keys():
                raise
            fixed |= dict.fromkeys(error.sources, f"Python needs its value at {error.line}")
    nodes, lines, arrays = _pruned(recording, result)
    graph = Graph(
        ndim=ndim,
        states=states,
        nodes=nodes,
        arrays=arrays,
        defaults=tuple((name, value) for name, value in defaults.items() if name not in fixed),
        fixed=tuple(sorted(fixed.items())),
        ranges=(),
        lines=lines,
    )
    if max(graph.reach) > MOST_RADIUS:
        problem = f"The step reads {max(graph.reach):,} cells away; the limit is {MOST_RADIUS}."
        raise TraceError(problem, lines[-1])
    return graph


def _parameters_of(step: Callable[..., Any]) -> dict[str, Any]:
    """The default of each parameter after the first, which takes the grid."""
    parameters = list(inspect.signature(step).parameters.values())
    if not parameters or parameters[0].kind >= inspect.Parameter.KEYWORD_ONLY:
        raise TypeError("A step function takes the grid as its first argument.")
    first, *others = parameters
    if first.name in FILLED_IN:
        raise TypeError(f"A step function takes the grid first, and {first.name} after it.")
    if any(each.kind is each.POSITIONAL_ONLY for each in others):
        raise TypeError("A step's parameters after the grid are passed by name; remove the `/`.")
    variadic = (first.VAR_POSITIONAL, first.VAR_KEYWORD)
    return {each.name: each.default for each in others if each.kind not in variadic}


def _as_input(default: Any) -> Any:
    """A default as a number or a copy of its array; or None if it is neither."""
    if type(default) in (bool, int, float):
        return default
    if not hasattr(default, "shape") or not hasattr(default, "dtype"):
        return None
    array = on_host("a default", default)
    return array if array.ndim else array.item()


def _call(
    step: Callable[..., Any], parameters: dict[str, Any], fixed: dict[str, str], ndim: int
) -> tuple[Recording, Traced]:
    recording, capture = Recording(ndim, FUNCTIONS), Capture()
    cells = recording.add("cell")
    arguments: dict[str, Any] = {}
    for name, default in parameters.items():
        if name == "rng":
            arguments[name] = TracedGenerator(recording)
        elif name == "generation":
            arguments[name] = recording.add("generation")
        elif name == "position":
            arguments[name] = GridStack([recording.add("position", detail=n) for n in range(ndim)])
        elif name in fixed:
            arguments[name] = capture.seen(default)
        else:
            arguments[name] = recording.add("input", detail=name)
            arguments[name].is_input = True
    before = _shared_generators()
    try:
        result = capture.traceable(step)(cells, **arguments)
    except TraceError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        line = first_users_line(reversed(list(traceback.walk_tb(error.__traceback__))))
        if "read-only" in str(error):
            raise TraceError(f"This changes a captured array. {NO_MEMORY}", line) from error
        raise TraceError(f"This cannot be compiled: {error}", line) from error
    capture.memory.require_none()
    if _shared_generators() != before:
        raise TraceError(OWN_DRAWS, _first_line_of(step))
    if not isinstance(result, Traced | int | float | np.generic | np.ndarray):
        kind = "nothing" if result is None else f"a {type(result).__name__.lower()}"
        raise TraceError(f"The step returns {kind}; return the next grid.", _first_line_of(step))
    if getattr(result, "mask", None) is not None:
        problem = "The step returns the cells under a mask; return the whole next grid."
        raise TraceError(problem, _first_line_of(step))
    return recording, recording.traced(result)


def _shared_generators() -> Any:
    """The states behind `random.random` and `np.random.random`, however those were reached."""
    if "numpy.random" not in sys.modules:
        return random.getstate()
    return random.getstate(), [np.asarray(each).tobytes() for each in np.random.get_state()]


def _first_line_of(step: Callable[..., Any]) -> str:
    code = getattr(inspect.unwrap(getattr(step, "func", step)), "__code__", None)
    return line_of(code.co_filename, code.co_firstlineno) if code else repr(step)


def _pruned(
    recording: Recording, result: Traced
) -> tuple[tuple[Node, ...], tuple[str, ...], tuple[np.ndarray, ...]]:
    """The nodes, lines and arrays that a result needs. The cells and all inputs stay too."""
    last = recording.record(Node("filled", (result.position,)))
    kept = [n for n, node in enumerate(recording.nodes) if node.op in ("cell", "input")]
    needed = needed_for(recording.nodes, [*kept, last])
    renumbered = {old: new for new, old in enumerate(needed)}
    array_numbers: dict[int, int] = {}
    nodes = []
    for position in renumbered:
        op, operands, detail = recording.nodes[position]
        if op == "array":
            detail = array_numbers.setdefault(detail, len(array_numbers))
        nodes.append(Node(op, tuple(renumbered[each] for each in operands), detail))
    lines = [recording.lines[position] for position in renumbered]
    lines[-1] = recording.lines[result.position]
    return tuple(nodes), tuple(lines), tuple(recording.arrays[old] for old in array_numbers)
