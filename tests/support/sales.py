"""A small table of sales in files, and a tree that shows any row that was lost or misread."""

import csv
import datetime
import io
import random
from pathlib import Path

import pytest

from support.commands import json_of, run

CITIES = ["Porto", "Århus", "San Juan", "Tunis"]


def sales(n_rows=120, seed=0):
    """Every column matters to y. Another seed gives other numbers and days."""
    rng, rows = random.Random(seed), []
    for _ in range(n_rows):
        city, price, units = rng.randrange(4), rng.randrange(40, 36000) / 4, rng.randint(1, 4000)
        days = rng.randrange(700)
        row = {"city": CITIES[city], "price": price, "units": units}
        row["day"] = datetime.date(2023, 1, 1) + datetime.timedelta(days)
        rows.append(row | {"y": round(9 * city + price / 300 + units / 130 + days / 23, 2)})
    return rows


def spelled(rows, **spellings):
    return [row | {name: spell(row[name]) for name, spell in spellings.items()} for row in rows]


def with_commas(number, thousands="."):
    return f"{number:,}".translate({ord(","): thousands, ord("."): ","})


def lines_of(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([rows[0], *(row.values() for row in rows)])
    return text.getvalue().splitlines()


def save(name, lines, encoding="utf-8", line_end="\n"):
    Path(name).write_bytes("".join(line + line_end for line in lines).encode(encoding))
    return name


def save_csv(name, rows, delimiter=","):
    return save(name, lines_of(rows, delimiter=delimiter))


def training(file, *flags):
    tree = "--model", "decision-tree", "--holdout", 0
    return "train", file, "--target", "y", *tree, "--out", f"{file}.gpe", *flags


def train(file, *flags):
    run(*training(file, *flags))
    return f"{file}.gpe"


def predict(model, file, *flags):
    return [row["prediction"] for row in json_of("predict", model, file, *flags)]


def targets(rows):
    return pytest.approx([row["y"] for row in rows])


def assert_reads_as(file, rows, *flags):
    """In `train`, as new rows show too, and in `predict`."""
    clean = train(save_csv("clean.csv", rows))
    more = [{name: row[name] for name in rows[0]} for row in sales(seed=1)]
    probe = save_csv("probe.csv", rows + more)
    assert predict(train(file, *flags), probe) == predict(clean, probe)
    assert predict(clean, file, *flags) == predict(clean, "clean.csv")
