"""Check the inputs that a user gives to rules from `Rule.from_step`."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableMapping, Sequence
from copy import copy
from typing import Any

import numpy as np

from cagpu.arrays import computed, moved_to
from cagpu.rules.graph import FILLED_IN, Graph
from cagpu.rules.lists import examples_of
from cagpu.rules.rule import Rule
from cagpu_backends.dispatch import backend_of, is_traced

Inputs = Mapping[str, Any] | None


def checked_inputs(
    rules: Sequence[Rule], inputs: Inputs, kept: Collection[str] = ()
) -> dict[str, Any]:
    """Numbers, and copies of arrays, each for a parameter of some rule or with a `kept` name."""
    if inputs is None:
        return {}
    if not isinstance(inputs, Mapping):
        raise TypeError(f"inputs is {inputs!r:.60}; give a mapping such as {{'beta': 0.3}}.")
    graphs = [each.update.graph for each in examples_of(rules) if each.update.graph]
    known = list(dict.fromkeys(name for graph in graphs for name in graph.inputs))
    for name in inputs:
        if name not in known and name not in kept:
            raise ValueError(f"inputs has {name!r}, {_why_unknown(name, known, graphs)}")
    return {name: _checked_value(name, value) for name, value in inputs.items()}


def _why_unknown(name: str, known: list[str], graphs: list[Graph]) -> str:
    reasons = [dict(graph.fixed)[name] for graph in graphs if name in dict(graph.fixed)]
    if reasons:
        return (
            f"but that was fixed when the step was traced, since {reasons[0]}. Make a rule for "
            f"each value: Rule.from_step(functools.partial(step, {name}=...))."
        )
    if name in FILLED_IN:
        return "which the run fills in. Pass seed= or generation= beside inputs=."
    if known:
        return f"which is no parameter of the rule. Its inputs are {', '.join(known)}."
    return "but the rule takes no inputs. A rule from Rule.from_step has one for each parameter."


def _checked_value(name: str, value: Any) -> Any:
    """An array stays where it is, so that float64 is not rounded on its way to a device."""
    if type(value) is int and not -(2**63) <= value < 2**63:
        raise ValueError(f"The input {name} is {value}, which does not fit 64 bits.")
    if type(value) in (bool, int, float) or is_traced(value):
        return value
    if value is None or isinstance(value, str | Mapping):
        raise TypeError(f"The input {name} is {value!r:.60}; give a number or an array.")
    value = computed(value)
    backend = backend_of(value)
    with backend.concrete():
        array = moved_to(backend, value, f"the input {name}")
        if not array.size:
            raise ValueError(f"The input {name} has shape {array.shape}, and so no values.")
        return array.copy() if array.ndim else np.array(backend.to_numpy(array))


class LiveInputs(MutableMapping[str, Any]):
    """A view on a run's inputs. Changing an entry assigns them all anew."""

    def __init__(
        self, read: Callable[[], Mapping[str, Any]], assign: Callable[[Any], None]
    ) -> None:
        self._read, self._assign = read, assign

    def __getitem__(self, name: str) -> Any:
        if name not in self._read():
            raise KeyError(f"{name} was not given; `sim.rule.inputs` has the defaults")
        value = copy(self._read()[name])
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # or a change to it would be lost in silence
        return value

    def __setitem__(self, name: str, value: Any) -> None:
        self._assign({**self._read(), name: value})

    def __delitem__(self, name: str) -> None:
        inputs = dict(self._read())
        del inputs[name]
        self._assign(inputs)

    def __or__(self, others: Mapping[str, Any]) -> dict[str, Any]:
        return {**self, **others}

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def __repr__(self) -> str:
        return repr(dict(self._read()))
