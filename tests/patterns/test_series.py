import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cagpu.patterns.series import Dialect, Series
from tests.processes import python
from tests.rules.test_notations import damaged

NAN = np.nan


@pytest.fixture
def read(tmp_path):
    def read(text, steps=None, **dialect):
        (tmp_path / "x.csv").write_text(text)
        series = Series(tmp_path / "x.csv", Dialect(**dialect))
        return series.values(series.channels, steps, gaps=True)

    return read


TABLES = [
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
    "1,5 nan\n2,0 3\n",
    "#,a,b\n1,1.5,\n2,2,3\n",
    "Unnamed: 0,a,b\n0,1.5,\n1,2,3\n",
    '"a" "b"\n"1" 1.5 NA\n"2" 2 3\n',
    "date,0,1\n2024-01-01,1.5,\n2024-01-02,2,3\n",
    "a,b\nK,-\n1.5,\n2,3\n",
    "######\n# note\n######\n1.5,\n2,3\n",
    "a,b,remarks\n1.5,,-\n2,3,none\n",
    "a,b,remarks\n1.5,,wet; cold\n2,3,dry; 4 clouds\n",
    "a,b,weather\n1.5,,good\n2,3,average\n",
    "lat,lon\n52.5,13.4\n\ntime,a,b\n2024-01-01,1.5,\n2024-01-02,2,3\n\nSource: a station\n",
]


@pytest.mark.parametrize("text", TABLES)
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
        ("d;n\nMon;1.200\nTue;980\n", {"decimal": ","}, [[1200], [980]]),
        ("d;n\nMon;1.200\nTue;0.980\n", {}, [[1.2], [0.98]]),
        ("Temperature, C\n0,64\n0,27\n", {"decimal": ","}, [[0.64], [0.27]]),
        ("v\nfurlongs\n1\n2\n", {"header": True}, [[1], [2]]),
        ("day,v\nMon,n/a\nTue,2\nWed,\nThu,4\n", {}, [[NAN], [2], [NAN], [4]]),
        ("time,v\n23:59,1\n00:00,2\n00:01,3\n", {}, [[1], [2], [3]]),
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
        ("1,2,3\n0.5,0.1,0.2\n", "line 1.*number the columns"),
        ("Temperature, C\n0,64\n0,27\n", "line 2.*decimal comma"),
        ("d;n\nMon;1.200\nTue;980\n", "1.200 could show a fraction or thousands"),
        ("d;n\nMon;1,200\nTue;980\n", "1,200 could show a fraction or thousands"),
        (",v\nMon,ERR\nTue,2\n", "line 2.*second row of names"),
        ("v\nM\n1\n2\n", "line 2.*second row of names"),
        ("date,v\n2024-01-01,1\n########,2\n2024-01-03,3\n", "line 3.*date cannot be read"),
        ("date,v\n########,1\n2024-01-02,2\n2024-01-03,3\n", "line 2.*date cannot be read"),
        ("date,v\n2024-01-01,1\n2024-01-02,2\n,3\n", "line 4.*totals"),
        ("month,v\nJan,1\nFeb,2\nTotal 2024,3\n", "line 4.*totals"),
        ("d,v\n2024-01-01,1\n2024-01-02,2\n2024-01-02,3\n", "line 4.*repeated"),
        ("d,v\n01/02/2024,1\n02/01/2024,2\n", "rise or fall"),
        ("t,v\n00:01,1\n00:00,1\n23:59,1\n23:58,1\n23:57,1\n23:56,1\n", "line 3.*earlier"),
        ("20240103,0.1\n20240102,0.2\n20240101,0.3\n", "first column only falls"),
        ("a,b\n1,2\n3,4\nSource: a station\n", "line 4.*If it is a note"),
        ("lat,lon\n52.5,13.4\n\na,b\n1,2\n3,4\n", "line 4.*remove the lines above"),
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


@pytest.mark.parametrize(
    "bad",
    ["#DIV/0!", "#VALUE!", "#Error", "#####", "-", "\u2014", "1.2x", "<0.1", "ERR", "no data"],
)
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


@pytest.mark.parametrize(
    "column",
    [
        ["2", "offline", "offline"],
        ["1 200,50", "1 300,50", "1 400,50"],
        ["1'200.5", "1'300.5", "1'400.5"],
        ["-$5.00", "-$6.00", "$7.00"],
        ["12 km/h", "13 km/h", "14 km/h"],
        ["12 \u00b5m", "13 \u03bcm", "14 \u03bcm"],
        ["#REF!", "#REF!", "#REF!"],
    ],
)
def test_a_column_that_is_meant_as_numbers_is_never_dropped(read, column):
    rows = [f"2024-01-0{day};7;{field}\n" for day, field in enumerate(column, 1)]
    with pytest.raises(ValueError, match="is no number"):
        read("date;a;b\n" + "".join(rows))


@pytest.mark.parametrize(
    ("names", "times"),
    [
        ("date", ["20231231", "20240102", "20240103"]),
        ("Year", ["2021", "2022", "2023"]),
        ("month,year", ["12,2023", "1,2024", "2,2024"]),
        ("year,m", ["2023,Dec", "2024,Jan", "2024,Feb"]),
        ("d", ["12/2023", "01/2024", "02/2024"]),
        ("d", ["Dec-23", "Jan-24", "Feb-24"]),
        ("d", ["2023Q4", "2024Q1", "2024Q2"]),
        ("d", ["Q4 2023", "Q1 2024", "Q2 2024"]),
        ("d", ["2023-W52", "2024-W01", "2024-W02"]),
        ("d", ["2023M12", "2024M01", "2024M02"]),
        ("d", ["31.12.2023", "01.01.2024", "02.01.2024"]),
        ("d", ["31 Dec 2023", "1 Jan 2024", "2 Jan 2024"]),
        ("t", ["9:59", "10:03", "10:04"]),
        ("t", ["11 am", "12 pm", "1 pm"]),
        ("t,d", ["23:00,2024-01-01", "00:00,2024-01-02", "01:00,2024-01-02"]),
        ("d,hour", ["2024-01-01,23", "2024-01-02,0", "2024-01-02,1"]),
    ],
)
@pytest.mark.parametrize("direction", [1, -1])
def test_steps_are_read_from_the_oldest(read, names, times, direction):
    rows = [f"{time},{value}\n" for time, value in zip(times, [0.5, 0.7, 0.6], strict=True)]
    assert read(f"{names},v\n" + "".join(rows[::direction]))[:, -1].tolist() == [0.5, 0.7, 0.6]


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("a,b\nm,s\n1.5,2\n", ["a", "b"]),
        ("Group,Group\na,b\n1.5,2\n", ["a", "b"]),
        ("Price,Close,Volume\nTicker,X,X\nDate,,\n2024-01-02,1.5,2\n", ["Close", "Volume"]),
        ("Weather, daily\ndate,v\n2024-01-02,1.5\n", ["v"]),
        ("Max temp  Rain\n1.5 2\n2.5 3\n", [1, 2]),
    ],
)
def test_names_are_told_from_other_rows_of_text(tmp_path, text, labels):
    (tmp_path / "x.csv").write_text(text)
    series = Series(tmp_path / "x.csv", Dialect())
    assert [series.labels[column] for column in series.channels] == labels


@pytest.mark.filterwarnings("ignore:.*is blank")
@settings(max_examples=300, deadline=None)
@given(
    damaged(TABLES, st.sampled_from([*'019,;.-:#" \t\n', "date", "n/a", "\n\n"])),
    st.sampled_from([None, True, False]),
)
def test_any_text_is_a_series_or_an_error_that_names_the_file(read, text, header):
    try:
        is_sound = read(text, header=header).ndim == 2
    except ValueError as error:
        is_sound = "x.csv: " in str(error)
    assert is_sound


def test_a_table_without_dates_is_read_without_pandas(tmp_path):
    (tmp_path / "x.csv").write_text("a;b\n1,5;n/a\n2;3\n")
    script = """if True:
        import pathlib, sys
        from cagpu.patterns.series import Dialect, Series
        series = Series(pathlib.Path(sys.argv[1]), Dialect())
        print(series.values(series.channels, gaps=True).tolist(), "pandas" in sys.modules)
    """
    assert python("-c", script, tmp_path / "x.csv").stdout == "[[1.5, nan], [2.0, 3.0]] False\n"
