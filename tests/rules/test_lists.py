"""Rules that are read many at a time are those that are read one by one."""

import numpy as np
import pytest

import cagpu as ca
from cagpu.rules import notations
from cagpu.rules.lists import RuleList

READ_AT_ONCE = [
    *ca.families.life_like()[::2621],
    *("B/S", "B012345678/S012345678", "345/2/4", "/2/3", "//3", "0/08/99", "23/3/4"),
    *ca.families.totalistic(5, quiescent=False),
    *ca.families.totalistic(3, 4, radius=2, neighbourhood="vonneumann"),
    *ca.families.totalistic(3, 3, ndim=3),
    "code=0,k=3,r=1,d=2",
    f"code={3**19 - 1},k=3,r=1,d=2",
]
READ_SINGLY = [
    *("life", "b3/s23", "B63/S23", "B33/S2", "23/3/2", "23/3/04", "B3/S23 ", "B3/S23\n", "B2/S34H"),
    *("B2-a/S12", "B3/S23,noise=0.1", "code=52,k=2,r=1,d=2", "code=777,k=3,r=1"),
    *("code=07,k=3,r=1,d=2", "code=7,k=3,r=1,d=2,neighbourhood=circular"),
    ca.rule("B36/S23"),
]
WRONG = ["B9/S", f"code={3**19},k=3,r=1,d=2", "code=1,k=3,r=0,d=2", None, ["B3/S23"]]


def test_only_canonical_notations_are_read_at_once():
    specs = [*READ_SINGLY, *WRONG, *READ_AT_ONCE]
    read = sorted(np.concatenate([indices for indices, _ in notations.parse_many(specs)]))
    assert [specs[index] for index in read] == READ_AT_ONCE
    assert [ca.rule(text).notation for text in READ_AT_ONCE] == READ_AT_ONCE


def test_each_place_of_a_list_has_the_update_of_its_rule():
    specs = np.random.default_rng(0).permutation(np.array(2 * (READ_AT_ONCE + READ_SINGLY), object))
    rules = RuleList(specs.tolist())
    updates = {}
    for alike in rules.by_structure:
        assert len({update.structure for update in alike.updates}) == 1
        for place, index in zip(alike.places, alike.update_indices, strict=True):
            updates[place] = alike.updates[index]
    assert updates == {place: ca.rule(spec).update for place, spec in enumerate(specs)}
    assert list(rules[3:9]) == list(map(ca.rule, specs[3:9]))


@pytest.mark.parametrize("wrong", WRONG[:3])
def test_a_wrong_notation_among_many_is_quoted(wrong):
    with pytest.raises(ValueError, match=f"Cannot read the rule '{wrong}'"):
        RuleList([*READ_AT_ONCE, wrong])
