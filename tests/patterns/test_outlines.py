import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cagpu.patterns import fields, times
from cagpu.patterns.outlines import Outlines

PARTS = st.sampled_from([*"01279,.-/: e%µ", "00", "10", "203", "2024", "Mar", "n/a"])
FIELDS = st.lists(st.lists(PARTS, max_size=6).map("".join), min_size=1, max_size=20)


@pytest.mark.parametrize(
    "pattern", [fields._NUMBER, fields._AMOUNT, fields._GAP, times.DATE, times.CLOCK, "[01]|"]
)
@given(texts=FIELDS)
def test_an_outline_matches_where_its_field_does(pattern, texts):
    expected = [bool(re.fullmatch(pattern, text, re.IGNORECASE | re.ASCII)) for text in texts]
    assert Outlines.of(np.array(texts, object)).matches(pattern).tolist() == expected


def test_fields_that_differ_only_in_their_digits_share_an_outline():
    outlines = Outlines.of(np.array([["3.1415", "0.25"], ["9.1093", "x"]], object))
    assert outlines.distinct == ["2.1000", "0.20", "x"]
    assert outlines.indices.tolist() == [[0, 1], [0, 2]]
