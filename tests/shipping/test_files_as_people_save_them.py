"""Each gives the clean file's table, or an error that names the flag with which it does."""

import datetime

import pytest

from gpuensemble.cli.files import Dialect
from gpuensemble.cli.flags import Task
from gpuensemble.cli.problem import Request, read_problem

pytest.importorskip("duckdb")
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
    def problem_in(content, task=Task.auto, categorical=(), **flags):
        path = tmp_path / "my [1]*.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        plain = dict.fromkeys(("delimiter", "skip", "date_format", "na"))
        plain |= {"encoding": "utf-8", "decimal": ".", "thousands": ""}
        return read_problem(Request(path, Dialect.among(plain | flags), "y", task, [], categorical))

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
    ],
    ids=range(13),
)
def test_the_same_table(read, content):
    assert_is_clean(read(content))


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (SEMICOLONS.replace(".", ","), {"decimal": ","}),
        (SEMICOLONS.replace("1234", "1,234"), {"thousands": ","}),
        (SEMICOLONS.replace(".", ",").replace("1234", "1.234"), {"decimal": ",", "thousands": "."}),
        (CLEAN.replace("1234", "1\N{NO-BREAK SPACE}234"), {"thousands": " "}),
        (DAYS_FIRST, {"date_format": "%d/%m/%Y"}),
        (CLEAN.replace(",,,", "unknown,,,"), {"na": ["unknown"]}),
        ("Sales,,,\n" + CLEAN, {"skip": 1}),
        (",,,\n" + CLEAN, {"skip": 1}),
        (MONTHS_FIRST, {"date_format": "%b %d, %Y"}),
    ],
    ids=range(11),
)
def test_a_flag_settles_it(read, content, flags):
    with pytest.raises(ValueError, match="--" + next(iter(flags)).replace("_", "-")):
        read(content)
    assert_is_clean(read(content, **flags))


@pytest.mark.parametrize(
    "pattern",
    [
        "${}",
        "{} %",
        "({})",
        "{} kg",
        "{}-",
        "\N{MINUS SIGN}{}",
        "{}kg",
        "{}°C",
        "{} miles",
        "USD {}.50",
        "1.{}M",
    ],
)
def test_numbers_in_another_notation_never_become_categories_unasked(read, pattern):
    content = "a;y\n" + "".join(f"{pattern.format(n)};{n % 2}\n" for n in range(6))
    with pytest.raises(ValueError, match=r"'a' holds.*--categorical"):
        read(content)
    assert read(content, categorical=["a"]).X["a"][1].as_py() == pattern.format(1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("a,y\n", "no rows"),
        (CLEAN + "1,234.5,2024-02-01,Bar,no\n", "number of fields"),
        ("a,y\n" + "1,0\n2,1\n" * 20_000 + "1,2,3\n", "Line: 40002"),
        ("a,y\n1,0\n2,0\n", "fewer than two different"),
        ("a,y,y\n1,0,0\n2,1,1\n", "2 columns named 'y'"),
        ("a,y\n" + "".join(f"1,name{n}\n" for n in range(40)), "a name for each row"),
    ],
    ids=range(7),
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
