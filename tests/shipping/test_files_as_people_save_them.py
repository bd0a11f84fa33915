"""Each gives the clean file's table, or an error that names the flag with which it does."""

import datetime

import pytest

from gpuensemble.cli.flags import Dialect, Task, TrainingFlags
from gpuensemble.cli.problem import Request, read_problem

pytest.importorskip("webencodings")
pytest.importorskip("pyarrow")

CLEAN = """price,day,shop,y
1234.5,2024-02-01,Café,no
-2.25,2024-03-04,Bar,yes
,,,no
7,2024-12-25,Bar,yes
"""
EXPECTED = {
    "price": [1234.5, -2.25, None, 7],
    "day": [*(datetime.datetime(2024, *own) for own in [(2, 1), (3, 4)]), None],
    "shop": ["Café", "Bar", None, "Bar"],
}
EXPECTED["day"].append(datetime.datetime(2024, 12, 25))
SEMICOLONS = CLEAN.replace(",", ";")
DAYS_FIRST = CLEAN.replace("2024-02-01", "01/02/2024").replace("2024-03-04", "04/03/2024")
MONTHS_FIRST = SEMICOLONS.replace("2024-02-01", "Feb 1, 2024").replace("2024-03-04", "Mar 4, 2024")


@pytest.fixture
def read(tmp_path):
    def problem_in(content, task=Task.auto, categorical=(), numeric=(), **flags):
        path = tmp_path / "my [1]*.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        columns = TrainingFlags(task=task, categorical=categorical, numeric=numeric)
        return read_problem(Request(path, Dialect(**flags), "y", columns))

    return problem_in


def assert_is_clean(problem):
    assert (problem.X.to_pydict(), problem.y.tolist()) == (EXPECTED, ["no", "yes"] * 2)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        SEMICOLONS,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
        CLEAN.replace(",,,", "NA,n/a,,"),
        CLEAN.replace(",y\n", ",Y\n  \n") + ",,,\n\n",
        CLEAN.encode("utf-8-sig"),
        "Sales\n\n" + CLEAN,
        "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
        CLEAN.replace("no\n", "no\n,,,\n", 1),
        CLEAN.encode("utf-16"),
        SEMICOLONS.replace(".", ","),
        SEMICOLONS.replace("1234", "1,234"),
        SEMICOLONS.replace(".", ",").replace("1234", "1.234"),
        CLEAN.replace("1234", "1\N{NO-BREAK SPACE}234"),
        CLEAN.replace("1234.5", "CHF 1'234.50").replace("-2.25", "CHF -2.25"),
        "Sales,,,\n" + CLEAN,
        ",,,\n" + CLEAN,
        "y,,,\n" + CLEAN,
        "sep=;\n" + SEMICOLONS,
        "```csv\n" + CLEAN + "```\n",
        CLEAN + ",,,\nSource: the tills,,,\n",
        CLEAN + "1239.25,,Total,\n(4 rows)\n",
        CLEAN.replace("yes\n", "yes\nSubtotal,,,yes\n", 1),
        CLEAN.replace("yes\n", "yes\n\ufeffprice,day,shop,y\n", 1),
        CLEAN.replace(",,,", "#DIV/0!,#VALUE!,#N/A,"),
        CLEAN.replace("\n", "\r"),
        MONTHS_FIRST,
        DAYS_FIRST.replace("2024-12-25", "25/12/24"),
        DAYS_FIRST.replace("/", "."),
    ],
    ids=range(33),
)
def test_the_same_table(read, content):
    assert_is_clean(read(content))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        (DAYS_FIRST, {"date_format": "%d/%m/%Y"}),
        (CLEAN.replace(",,,", "unknown,,,"), {"na": ["unknown"]}),
        (CLEAN.replace(",y\n", ",y\nEUR,,,label\n"), {"omit_line": [2]}),
        (CLEAN.replace("yes\n", "yes\n1,2\n", 1), {"omit_line": [4]}),
        (CLEAN.replace(",", ":"), {"delimiter": ":"}),
    ],
    ids=range(7),
)
def test_a_flag_settles_it(read, content, flags):
    with pytest.raises(ValueError, match="--" + next(iter(flags)).replace("_", "-")):
        read(content)
    assert_is_clean(read(content, **flags))


def column(read, cells, delimiter=";", **flags):
    lines = (f'"{cell}"{delimiter}{n % 2}\n' for n, cell in enumerate(cells))
    return read(f"a{delimiter}y\n" + "".join(lines), **flags).X["a"].to_pylist()


@pytest.mark.parametrize(
    ("pattern", "factor"),
    [
        *((own, 1) for own in ("${}", "{} €", "{} kg", "{}kg", "{}°C", "{} miles", "USD {}.00")),
        *((own, -1) for own in ("({})", "{}-", "\N{MINUS SIGN}{}", "-${}", "$-{}", "($ {})")),
        ("{}00 %", 1),
        ("{},00,000", 100_000),
        ("{},0E3", 1000),
    ],
)
def test_numbers_in_another_notation(read, pattern, factor):
    cells = [pattern.format(n) for n in range(1, 7)]
    assert column(read, cells) == [factor * n for n in range(1, 7)]
    assert column(read, cells, categorical=["a"]) == cells


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["$1", "€2", "$3"], "different units"),
        (["1%", "2", "3%"], "different units"),
        (["1.5M", "2.5K", "3.5M"], "different units"),
        (["1 kg", "2 kg", "3 kg", "4 lb"], "line 5|different units"),
        (["1,5", "2.5", "3,5"], "'2.5' in line 3.*--decimal"),
        (["1,234", "2,500"], "'1,234'.*--decimal"),
        (["1.234", "512"], "'1.234'.*--decimal"),
        (["13/01/2024", "01/13/2024", "14/01/2024"], "'01/13/2024' in line 3"),
        (["2024-02-28", "2024-02-30"], "'2024-02-30' in line 3"),
        (["24-02-01", "23-11-28"], "day first or year first"),
        (["9:30 AM", "13:30 PM"], "'13:30 PM' in line 3"),
    ],
)
def test_a_column_with_two_readings_is_refused(read, cells, cause):
    with pytest.raises(ValueError, match=cause):
        column(read, cells)


def test_three_digits_after_a_mark(read, capsys):
    assert column(read, ["1.234", "512"], ",") == [1.234, 512]
    assert column(read, ["1.234", "512"], decimal=",") == [1234, 512]
    assert "decimal point" not in capsys.readouterr().err
    assert column(read, ["1,234", "512"], ",") == [1234, 512]
    assert column(read, ["1.234", "2.500"]) == [1.234, 2.5]
    assert capsys.readouterr().err.count("with a decimal point") == 2


@pytest.mark.parametrize(
    "cells",
    [
        ["555 123 4567", "555 987 6543"],
        ["10.0.0.1", "10.0.0.2"],
        ["2009-10", "2019-20", "2020-21"],
        ["May", "June"],
        ["00501", "10001"],
        ["07", "7"],
        ["a", "A"],
        ["hid", "hId"],
        ["1.1", "1.10", "next"] * 2 + ["last"] * 4 + ["any"],
    ],
)
def test_names_that_stay_as_they_are(read, cells):
    assert column(read, cells) == cells


def test_padded_numbers(read):
    assert column(read, ["01", "12"]) == [1, 12]
    assert column(read, ["0930", "1200"], numeric=["a"]) == [930, 1200]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("31/01/2024 9:05 pm", "2024-01-31T21:05"),
        ("Jan 31st, 2024 at 12:05 AM", "2024-01-31T00:05"),
        ("Wed, 31 Jan 2024 10:00:00 +0200", "2024-01-31T08:00Z"),
        ("2024-01-31 10:00:00 UTC", "2024-01-31T10:00Z"),
        ("31JAN2024:10:00:01", "2024-01-31T10:00:01"),
        ("31-Jan-24", "2024-01-31"),
        ("Sept 2024", "2024-09-01"),
        ("Mar-24", "2024-03-01"),
        ("03/2024", "2024-03-01"),
    ],
)
def test_dates_with_times_and_zones(read, cell, expected):
    assert column(read, [cell] * 2) == [datetime.datetime.fromisoformat(expected)] * 2


def test_another_column_shows_the_order_of_day_and_month(read):
    found = read("a,b,y\n01/02/2024,01/13/2024,0\n03/04/2024,,1\n").X["a"].to_pylist()
    assert [own.month for own in found] == [1, 3]


def test_a_last_row_of_sums_is_left_out_whatever_it_is_called(read, capsys):
    rows = "".join(f"shop,{n},{n * n + 0.5}\n" for n in range(1, 9))
    assert len(read(f"a,b,y\n{rows}Yhteensä,36,208\n").y) == 8
    assert "line 10" in capsys.readouterr().err
    assert len(read(f"a,b,y\n{rows}shop,37,250\n").y) == 9
    assert len(read(f"a,b,y\nTotal,1,1\n{rows}Total,2,2\n").y) == 10


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("a,y\n", "no rows"),
        (CLEAN + "1,234.5,2024-02-01,Bar,no\n", "line 6 has 5 fields"),
        ("a,y\n" + "1,0\n2,1\n" * 20_000 + "1,2,3\n", "line 40002 has 3"),
        ('a,y\n"two\nlines",0\n\n1\n2,1\n', "line 5 has 1"),
        ('a,y\n1,0\n2,"1\n3,0\n', "quote in line 3"),
        ("a,b,y\n1,2,0\nb,a,y\n2,1,1\n", "line 3 starts a table"),
        ("a,y\n1,0\n2,0\n", "fewer than two different"),
        ("a,y,y\n1,0,0\n2,1,1\n", "2 columns named 'y'"),
        ("a,y\n" + "".join(f"1,name{n}\n" for n in range(40)), "a name for each row"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_learnt_says_why(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("written", "labels", "task"),
    [
        (["0", "1"], [0, 1], "classification"),
        (["0.0", "1.0"], [0, 1], "classification"),
        (["007", "07"], ["007", "07"], "classification"),
        (["TRUE", "FALSE"], ["TRUE", "FALSE"], "classification"),
        (["<=50K", ">50K"], ["<=50K", ">50K"], "classification"),
        (["0.5", "1", ""], [0.5, 1], "regression"),
        (list(map(str, range(31))), list(range(31)), "regression"),
    ],
)
def test_the_task_is_inferred_and_labels_stay_as_written(read, written, labels, task):
    problem = read("a,y\n" + "".join(f"1,{own}\n" for own in written * 4))
    assert (problem.y.tolist(), problem.task) == (labels * 4, task)


def test_names_with_digits_are_categories(read):
    lines = (f"{n}th,shop {n},{n}{'ABC'[n % 3]},{n % 2}\n" for n in range(4, 10))
    first = read("a,b,c,y\n" + "".join(lines)).X.to_pylist()[0]
    assert first == {"a": "4th", "b": "shop 4", "c": "4B"}


def test_capitals_tell_columns_apart(read):
    problem = read("Y,y\n5,0\n6,1\n")
    assert (problem.X.to_pydict(), problem.y.tolist()) == ({"Y": [5, 6]}, [0, 1])


@pytest.mark.parametrize("task", [Task.auto, Task.classification])
def test_a_gap_among_numbered_classes_is_no_class(read, task):
    assert read("a,y\n1,0\n2,NA\n3,1\n", task).y.tolist() == [0, 1]
