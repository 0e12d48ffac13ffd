"""Long lists of rules, which cost no Python objects for each rule where their notations allow."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from cagpu.rules import notations, resolve
from cagpu.rules.rule import Rule
from cagpu.rules.update import Stack, Update


class Alike(NamedTuple):
    """The rules of a list that have one structure, and so can share a program."""

    places: np.ndarray
    """Where they are in the list, in rising order."""
    updates: Sequence[Update]
    update_indices: np.ndarray
    """For each of the places, the index of its update. A rule that recurs may have only one."""


class RuleList(Sequence[Rule]):
    """Rules, given as such or as text. Most text becomes a `Rule` only if that is asked for.

    Attributes
    ----------
    by_structure : list of Alike
    """

    def __init__(self, specs: Sequence[Rule | str]) -> None:
        self._specs = specs
        self._resolve = cache(resolve.rule)
        distinct = list(dict.fromkeys(specs))
        index_of = {spec: index for index, spec in enumerate(distinct)}
        spec_indices = np.array([index_of[spec] for spec in specs])
        self.by_structure = []
        for indices, updates in self._split_by_structure(distinct):
            places = np.flatnonzero(np.isin(spec_indices, indices))
            update_indices = np.searchsorted(indices, spec_indices[places])
            self.by_structure.append(Alike(places, updates, update_indices))

    def __len__(self) -> int:
        return len(self._specs)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return RuleList(self._specs[index])
        return self._resolve(self._specs[index])

    def _split_by_structure(
        self, specs: list[Rule | str]
    ) -> Iterator[tuple[np.ndarray, Sequence[Update]]]:
        """For each structure, the rising indices of the specs that have it, and their updates."""
        is_unread = np.ones(len(specs), bool)
        for indices, tables in notations.parse_many(specs):
            is_unread[indices] = False
            yield indices, Stack(self._resolve(specs[indices[0]]).update, tables)
        unread = np.flatnonzero(is_unread)
        for alike in by_structure([self._resolve(specs[index]) for index in unread.tolist()]):
            yield unread[alike.places], alike.updates


def by_structure(rules: Sequence[Rule]) -> list[Alike]:
    """Split rules into those that are alike."""
    if isinstance(rules, RuleList):
        return rules.by_structure
    places_of = defaultdict(list)
    for place, rule in enumerate(rules):
        # Finding a structure takes a good part of a tiny run, and a single rule needs none.
        structure = rule.update.structure if len(rules) > 1 else None
        places_of[structure].append(place)
    return [
        Alike(np.array(places), [rules[place].update for place in places], np.arange(len(places)))
        for places in places_of.values()
    ]


def examples_of(rules: Sequence[Rule]) -> Sequence[Rule]:
    """Some of the rules, among which is each structure: each dimension, number of states, reach."""
    if isinstance(rules, RuleList):
        return [rules[alike.places[0]] for alike in rules.by_structure]
    return rules
