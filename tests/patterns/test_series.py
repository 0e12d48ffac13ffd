import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cagpu.patterns.series import Dialect, Series

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(text, steps=None, **dialect):
        (tmp_path / "x.csv").write_text(text)
        series = Series(tmp_path / "x.csv", Dialect(**dialect))
        return series.values(series.channels, steps, gaps=True)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1.5,\n2,3\n",
        "Title\n\na;b\r\n1,5;nan\r\n2;3\r\n",
        "# note\n1.5\tNaN\n2\t3",
        "1.5,NA,\n2,3,\n",
        "1.5  n/a\n2.0   3\n",
        ",a,b\n0,1.5,\n1,2,3\n",
        ",0,1\n0,1.5,\n1,2,3\n",
        "\ta\tb\n0\t1.5\t\n1\t2\t3\n",
        'date,a,remarks,b\n2024-01-31,1.5,"wet; cold,\nand dark",\n2024-02-01,2,,3\n,,,\n,,,\n',
        "date,a,b\n01/02/2024,2,3\n31/01/2024,1.5,#N/A\n",
        'a,b\n"1,5",\n\n"2,0",3\n',
        "Weather,\na,b\nm,s\n1.5,null\n2,3 # the last\n",
    ],
)
def test_tables_as_people_have_them(read, text):
    np.testing.assert_array_equal(read(text), [[1.5, NAN], [2, 3]])


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("v\n0,64\n0,27\n", {}, [[0.64], [0.27]]),
        ("v\n-3\n0,05\n7\n12\n9\n", {}, [[-3], [0.05], [7], [12], [9]]),
        ("0,64\n0,27\n", {"decimal": ","}, [[0.64], [0.27]]),
        ("0,64\n0,27\n", {"decimal": "."}, [[0, 64], [0, 27]]),
        ("0,1\n1,1\n0,1\n", {}, [[0, 1], [1, 1], [0, 1]]),
        ("0,1\n0.5,0.25\n", {"header": True}, [[0.5, 0.25]]),
        ("0,1\n0.5,0.25\n", {"header": False}, [[0, 1], [0.5, 0.25]]),
        ('a,b\n"1,200.5",2\n', {}, [[1200.5, 2]]),
        ("a;b\n1.200,5;\u22122\n", {}, [[1200.5, -2]]),
        ("v\nn/a\n1\n2\n", {}, [[NAN], [1], [2]]),
        ('y\n""\n1\n""\n3\n""\n\n', {}, [[NAN], [1], [NAN], [3], [NAN]]),
        ("1\n2\n\n4\n\n", {"steps": 4}, [[1], [2], [NAN], [4]]),
        ("Title,\n,\n0.5,1\n2,3\n", {}, [[0.5, 1], [2, 3]]),
        ("1\n\n2\n\n4\n\n", {}, [[1], [2], [4]]),
        ("v\n\n1\n2\n", {"steps": 3}, [[NAN], [1], [2]]),
        ("a,b\n1,2\n,\n,\n", {"steps": 2}, [[1, 2], [NAN, NAN]]),
        ("d,v\n2024-01-02,1\n2024-01-01,2\n2024-01-03,3", {"keep_order": True}, [[1], [2], [3]]),
    ],
)
def test_numbers_gaps_and_options(read, text, options, expected):
    np.testing.assert_array_equal(read(text, **options), expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0,64\n0,27\n", "line 1.*decimal comma"),
        ("a,b\n0,64,1,5\n0,27,2,5\n", "line 2.*decimal commas"),
        ("0,1\n0.5,0.25\n0.1,0.2\n", "line 1.*pandas"),
        ("0\n0.5\n0.1\n", "line 1.*pandas"),
        ("0,1,2\n5,3,8\n7,7,1\n", "line 1.*pandas"),
        ("date,0\n2024-01-01,0.5\n2024-01-02,0.2\n", "line 1.*header=True"),
        ("a,2024\n0.5,0.25\n0.1,0.2\n", "line 1.*header=True"),
        ("a\tb\n1,200\t3\n", "fraction or thousands"),
        ("a,b\n1.5,2\n3.5,4\n5.5", "line 4.*1 field"),
        ("a,b\n12%,1\n13%,2\n", "line 2.*'12%' is no number"),
        ("d,v\n2024-01-02,1\n2024-01-01,2\n2024-01-03,3", "line 3.*out of order"),
        ("day,v\nMon,1\nTue,2\nTotal,3\n", "line 4.*totals"),
        ("v\nabout 3\n1\n2\n", "line 2.*no number"),
        ("a,b\n", "no column of numbers"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_cause(read, text, cause):
    with pytest.raises(ValueError, match=f"x.csv: .*{cause}"):
        read(text)


@pytest.mark.parametrize("bad", ["#DIV/0!", "#VALUE!", "-", "1.2x", "missing"])
@pytest.mark.parametrize("form", ["v\n{}\n{}\n{}\n5\n", "a,b\n{},1\n{},2\n{},3\n", "{}\n{}\n{}\n"])
def test_a_bad_value_is_reported_on_the_first_row_as_on_any_other(read, form, bad):
    for row in range(3):
        line = row + 1 + (not form.startswith("{"))
        with pytest.raises(ValueError, match=f"line {line} .*is no number"):
            read(form.format(*(bad if n == row else "0.5" for n in range(3))))


@given(
    st.integers(1, 3),
    st.sampled_from([{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}, {"quoting": 1}]),
    st.sampled_from(["none", "numbers", "dates"]),
    st.integers(0, 99),
)
def test_what_pandas_writes_reads_back_exactly(read, channels, options, index, seed):
    values = np.random.default_rng(seed).normal(size=(7, channels)) * 10.0 ** (seed % 20 - 10)
    values[seed % 6, 0] = NAN
    dates = pd.date_range("2024-01-28", periods=7) if index == "dates" else None
    table = pd.DataFrame(values, dates, list("abc")[:channels])
    np.testing.assert_array_equal(read(table.to_csv(index=index != "none", **options)), values)


def test_a_blank_line_in_a_single_column_is_not_passed_over_in_silence(read):
    with pytest.warns(UserWarning, match="line 4 is blank"):
        assert read("v\n1\n2\n\n4\n").tolist() == [[1], [2], [4]]
