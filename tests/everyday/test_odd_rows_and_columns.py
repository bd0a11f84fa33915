"""Rows and columns that look like something they are not."""

import datetime
import decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gpuensemble
from gpuensemble.cli import files, records
from gpuensemble.cli.flags import Dialect, TrainingFlags
from gpuensemble.cli.problem import Request, read_problem
from support.commands import error_of, run
from support.sales import predict, save, save_csv, train

pytest.importorskip("webencodings")
pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

SHOPS = [f"shop {n % 3},{n},{n * n}.5" for n in range(1, 9)]  # whose sums are 36 and 208


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(lines=None, name="a.csv"):
    path = Path(save(name, lines) if lines else name)
    return read_problem(Request(path, Dialect(), "y", TrainingFlags()))


def column(cells):
    return read(["x,y", *(f'"{cell}",{n}.5' for n, cell in enumerate(cells))]).X["x"].to_pylist()


def model_of(X):
    gpuensemble.save(gpuensemble.DecisionTreeRegressor().fit(X, np.arange(len(X))), "model")
    return "model"


@pytest.mark.parametrize(
    "rows",
    [
        [*SHOPS, "Total,36,208", *SHOPS, "Total,36,208"],
        [*SHOPS, "North Total,36,208", *SHOPS, "South Total,36,208", "Grand Total,72,416"],
        ["Total,72,416", *SHOPS, *SHOPS],
        [*SHOPS, *SHOPS, "Total sales,,416"],
        [*SHOPS, *SHOPS, "Total,72,416", "Average,4.5,26", "Count,16,16"],
        [*SHOPS, *SHOPS, "", "Source: the tills, 2024"],
    ],
)
def test_totals_anywhere_are_left_out(rows, capsys):
    assert read(["c,x,y", *rows]).X["x"].to_pylist() == [*range(1, 9)] * 2
    assert "Leaving out line" in capsys.readouterr().err


@pytest.mark.parametrize(
    "lines",
    [
        ["c,x,y", *["Subtotal gastrectomy,1,2.5", "Total gastrectomy,1,3.5"] * 4],
        ["a,b,y", *["a,b,1.5", "b,a,2.5"] * 3],
        ["x,y", "1,1.5", "2,1", "3,2", "4,3", "10,7.5"],
        ["c,y", *(f"a,{n}e-9" for n in range(1, 60))],
    ],
)
def test_rows_of_data_are_kept(lines):
    assert len(read(lines).y) == len(lines) - 1


@pytest.mark.parametrize(
    "last", [["shop 1,3"], ["7"], ["shop;1;3"], ["c,y", "shop 1,3", "shop 2,4"]]
)
def test_short_last_rows_are_no_notes(last):
    with pytest.raises(ValueError, match="line 10 "):
        read(["c,x,y", *SHOPS, *last])


@pytest.mark.parametrize(
    ("lines", "n_rows"),
    [
        (["c", "c", "Sum"], 2),
        (["c,n", "Sum,1"], 1),
        (["c,n", "c,1", "AVERAGE,1"], 2),
        (["c,n,m", "c,1,2", ",,", "New York,,"], 3),
    ],
)
def test_a_short_file_keeps_its_rows(lines, n_rows):
    model = model_of(pd.DataFrame({"c": ["New York", "c", "Average"]}))
    assert len(predict(model, save("new.csv", lines))) == n_rows


def test_an_error_that_a_model_learnt_stays_a_category():
    model = model_of(pd.DataFrame({"c": ["#N/A", "a", None], "n": 0}))
    assert predict(model, save("new.csv", ["c,n", "#N/A,0", "#REF!,0"])) == [0, 2]


def test_models_with_no_names():
    model = model_of(np.arange(4.0)[:, None])
    assert predict(model, save("new.csv", [",0", "0,1", "1,2"])) == [1, 2]
    assert predict(model, save("new.csv", ["a", "1,2", "2,2"])) == [1, 2]
    assert "line 3: it is blank" in run("predict", model, save("a.csv", ["a", "1", "", "2"])).stderr
    model = model_of(pd.DataFrame([[0.0, 1], [2, 3]]))
    assert predict(model, save("new.csv", ["a,b", "0,1", "2,3"])) == [0, 1]
    for first in ("1,nan", "1.0E+00,2"):
        assert "Add a row of column names" in error_of("predict", model, save("a", [first, "2,3"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["10+ years", "< 1 year", "1 year", "2 years", "3 years", "4 years", "5 years"],
        ["0", "1", "2", "3+"],
        ["32A", "34A", "36A", "34B"],
        ["2G", "3G", "4G", "WiFi"],
        ["true", "false", "maybe"],
        ["3.10.12", "3.11.10", "3.9.18"],
        ["02134", "10001", "02134-1234"],
        ["007", "7", "-1"],
    ],
)
def test_labels_with_digits_are_categories(cells):
    assert column(cells * 3) == cells * 3


def test_codes_stay_apart_beside_a_late_gap():
    assert column(["007", "7"] * 60 + ["NA"])[:2] == ["007", "7"]


def test_a_word_among_few_numbers_is_still_refused():
    with pytest.raises(ValueError, match="'unknown' in line 5"):
        column(["1", "2", "3", "unknown"] * 3)


def test_spellings_of_other_programs():
    assert column(["$ -", "$ 12.50"]) == [0, 12.5]
    assert column(["0000-00-00", "2024-01-02"]) == [None, datetime.datetime(2024, 1, 2)]
    spans = column(["1 days 02:00:00", "-1 day, 23:00:00", "100:30:00"])
    assert spans == [datetime.timedelta(hours=hours) for hours in (26, -1, 100.5)]
    assert column([r"a \"b\", c", "C:\\"]) == ['a "b", c', "C:\\"]


def test_a_scale_or_a_prefix_is_never_dropped():
    with pytest.raises(ValueError, match="different units"):
        column(["1.5k", "300", "2.5k"])
    for seen, new in [("{}", "5k"), ("{} kg", "500 g")]:
        model = train(save_csv("a.csv", [{"x": seen.format(n), "y": n + 0.5} for n in range(9)]))
        assert "had the unit" in error_of("predict", model, save("new.csv", ["x", new]))


def test_a_late_decimal_comma_stops_the_reading(monkeypatch):
    monkeypatch.setattr(files, "_BATCH_CELLS", 300)
    monkeypatch.setattr(records, "_CHUNK_CELLS", 100)
    model = model_of(pd.DataFrame({"a": [1.0, 2], "b": [1.0, 2]}))
    file = save("new.csv", ["a\tb", *["1.234\t2"] * 400, "2\t2,5"])
    assert "--decimal" in error_of("predict", model, file, "--out", "out.csv")


def test_an_ordered_categorical_is_predicted():
    sizes = pd.Categorical(["S", "M", "L"], ["S", "M", "L"], ordered=True)
    pd.DataFrame({"x": sizes, "y": [0.5, 1.5, 2.5]}).to_parquet("a.parquet")
    assert predict(train("a.parquet"), "a.parquet") == [0.5, 1.5, 2.5]


def test_parts_of_different_types_are_joined():
    day = datetime.datetime(2024, 1, 2)
    parts = [
        {"at": pa.array([day], pa.timestamp("ms", "Europe/Paris")), "day": [day.date()]},
        {"at": pa.array([day], pa.timestamp("ns", "UTC")), "day": [day]},
    ]
    Path("parts").mkdir()
    Path("parts/_SUCCESS").touch()
    for n, y in enumerate([decimal.Decimal("0.25"), 7]):
        pq.write_table(pa.table(parts[n] | {"y": [y]}), f"parts/{n}.parquet")
    problem = read(name="parts")
    assert problem.X.to_pylist() == [{"at": day.replace(tzinfo=datetime.UTC), "day": day}] * 2
    assert problem.y.tolist() == [0.25, 7]
