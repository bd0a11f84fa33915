"""`train` and `predict` give the clean file's result on files as people save them."""

import csv
import datetime
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuensemble.cli import files, readers, records
from support.commands import error_of, json_of, run
from support.sales import (
    assert_reads_as,
    lines_of,
    predict,
    sales,
    save,
    save_csv,
    spelled,
    targets,
    train,
    training,
    with_commas,
)

pytest.importorskip("webencodings")
pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")

ROWS = sales()
DAYS = "%d/%m/%Y", "%m/%d/%Y", "%Y/%m/%d", "%d %b %Y", "%b %d %Y", "%A, %B %d, %Y", "%d%b%Y"
PRICES = "{:,.2f}", "${:,.2f}", "US${:,.2f}"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save_parquet(name, rows):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows) if isinstance(rows, list) else rows, name)
    return name


def by_code(codes):
    return [{"code": code, "y": 10.5 * n} for n, code in enumerate(codes)] * 10


def test_a_clean_file_is_learnt_row_for_row_wherever_the_temporary_folder_is(monkeypatch):
    Path("job=17").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("job=17").absolute()))
    assert predict(train(file := save_csv("job=17/sales.csv", ROWS)), file) == targets(ROWS)
    assert_reads_as(save_parquet("job=17/sales.parquet", ROWS), ROWS)


@st.composite
def dialects(draw):
    """The text and the encoding of a file of `ROWS`."""

    def one_of(*choices):
        return draw(st.sampled_from(choices))

    delimiter, amount = one_of(*",;\t|"), one_of("{}", "{} €", "R$ {}", " {} ")
    thousands = one_of("", ".", " ", "\N{NARROW NO-BREAK SPACE}")
    number = one_of(str, "{:,}".format, lambda own: with_commas(own, thousands))
    day, city = one_of(*DAYS, "%Y-%m-%d", "%d.%m.%y"), one_of(str, str.upper, "{}  ".format)
    rows = spelled(ROWS, price=lambda own: amount.format(number(own)), units=number, y=number)
    rows = spelled(rows, day=lambda own: own.strftime(day))
    rows = rows[:100] + spelled(rows[100:], city=city)
    lines = lines_of(rows, delimiter=delimiter, quoting=one_of(csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    lines[50:50] = one_of([], [""], lines[:1])
    above = one_of([], ["Sales"], ["Sales" + 4 * delimiter, 4 * delimiter])
    below = one_of([], [4 * delimiter], [f"Total{delimiter}9"], ["", "Printed on Monday"])
    padding = one_of("", delimiter)
    text = [line + padding * bool(line) for line in above + lines] + below
    return text, one_of("utf-8", "utf-8-sig", "utf-16"), one_of("\n", "\r\n", "\r")


@settings(max_examples=40)
@given(dialects())
def test_any_dialect_gives_the_same_predictions(dialect):
    assert_reads_as(save("sales.csv", *dialect), ROWS)


@pytest.mark.parametrize("suffix", ["gz", "zst", "bz2"])
def test_compressed(suffix):
    content = Path(save_csv("sales.csv", ROWS)).read_bytes()
    with pa.output_stream(name := f"sales.csv.{suffix}") as file:
        file.write(content)
    assert_reads_as(name, ROWS)
    Path(name).write_bytes(Path(name).read_bytes()[:-40])
    assert f"{name} cannot be read" in error_of(*training(name))


def save_workbook(**sheets):
    pytest.importorskip("python_calamine")
    book = pytest.importorskip("openpyxl").Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in [["Report"], [], rows[0], *(own.values() for own in rows)]:
            sheet.append(list(row))
    book.save("sales.xlsx")
    return "sales.xlsx"


def test_a_workbook():
    failed = ROWS[:-2] + spelled(ROWS[-2:], price=lambda _: "#DIV/0!")
    blank = ROWS[:-2] + spelled(ROWS[-2:], price=lambda _: None)
    assert_reads_as(save_workbook(notes=[{"by": "me"}], sales=failed), blank)
    assert_reads_as(save_csv("sales.csv", failed), blank)


def test_a_workbook_with_two_tables_needs_a_sheet():
    file = save_workbook(old=sales(seed=2), new=ROWS)
    assert "--sheet" in error_of(*training(file))
    assert "'old', 'new'" in error_of(*training(file, "--sheet", "newer"))
    assert_reads_as(file, ROWS, "--sheet", "new")
    Path(file).write_text("a,y\n")
    assert "no sound workbook" in error_of(*training(file))


def test_encodings():
    assert_reads_as(save("sales.txt", lines_of(ROWS, delimiter="\t"), "utf-16", "\r\n"), ROWS)
    assert "--encoding" in error_of(*training(save("sales.csv", lines_of(ROWS), "cp1252")))


def test_characters_and_line_ends_across_blocks_and_batches(monkeypatch):
    monkeypatch.setattr(readers, "_READ_BYTES", 7)
    monkeypatch.setattr(records, "_CHUNK_CELLS", 200)
    monkeypatch.setattr(files, "_BATCH_CELLS", 50)
    rows = sales(700)
    lines = [*lines_of(rows), "Total,1"]
    assert_reads_as(save("sales.csv", lines, "utf-8-sig", "\r\n"), rows)


@pytest.mark.parametrize("chunk_cells", [4, 49, 2**16])
@pytest.mark.parametrize(
    "odd", ["", "city,price,units,day,y", "Subtotal,1,2,,3", '"Two\nlines",1,2,2024-01-01,', ",,,,"]
)
def test_odd_rows_far_down_a_file(odd, chunk_cells, monkeypatch):
    monkeypatch.setattr(records, "_CHUNK_CELLS", chunk_cells)
    lines = [*lines_of(rows := sales(240)), "Total,1,2,,3", ",,,,"]
    lines[230:230] = [odd]
    assert predict(train(save("sales.csv", lines)), save_csv("clean.csv", rows)) == targets(rows)
    lines[235] += ",more"
    assert f"line {236 + odd.count(chr(10))} " in error_of(*training(save("sales.csv", lines)))


@pytest.mark.parametrize("above", [["Report,,,,"], ["Report,,,,", ",,,,"], ["Order,,,Outcome,"]])
def test_a_title(above):
    assert_reads_as(file := save("sales.csv", above + lines_of(ROWS)), ROWS)
    assert "is above the column names" in run(*training(file)).stderr


def test_appended_exports():
    assert_reads_as(file := save("sales.csv", lines_of(ROWS[:40]) + lines_of(ROWS[40:])), ROWS)
    assert "line 42: it repeats" in run(*training(file)).stderr
    save(file, lines_of(ROWS[:40]) + lines_of([row | {"note": "ok"} for row in ROWS[40:]]))
    assert "line 42 " in error_of("predict", "clean.csv.gpe", file)


def test_a_field_too_many_is_named_by_its_line():
    lines = lines_of(ROWS)
    lines[57] = "Washington, " + lines[57]
    file = save("sales.csv", lines)
    assert "line 58 " in error_of(*training(file))
    assert_reads_as(file, ROWS[:56] + ROWS[57:], "--omit-line", 58)


@pytest.mark.parametrize("footer", ["Total,{y}", "Total,{price},{units},,{y}", ",{price},,,{y}"])
def test_totals(footer):
    sums = {name: round(sum(row[name] for row in ROWS), 2) for name in ("price", "units", "y")}
    assert_reads_as(file := save("sales.csv", [*lines_of(ROWS), footer.format(**sums)]), ROWS)
    assert "line 122" in run(*training(file)).stderr


def test_a_category_called_total_is_predicted():
    model = train(save_csv("codes.csv", rows := by_code(["Shell", "Total"])))
    assert predict(model, save_csv("new.csv", rows[:2])) == targets(rows[:2])


@pytest.mark.parametrize("thousands", ["", "\N{NO-BREAK SPACE}"])
def test_decimal_commas(thousands):
    rows = spelled(ROWS, price=lambda own: with_commas(own, thousands), y=with_commas)
    assert_reads_as(save_csv("sales.csv", rows, ";"), ROWS)


def test_a_column_that_the_model_does_not_use_shows_the_decimal_mark():
    rows = [{"units": row["units"], "y": row["y"]} for row in ROWS]
    assert_reads_as(
        save_csv("sales.csv", spelled(rows, units=with_commas, y=with_commas), ";"), rows
    )


@pytest.mark.parametrize("pattern", PRICES)
def test_money(pattern):
    assert_reads_as(save_csv("sales.csv", spelled(ROWS, price=pattern.format)), ROWS)


def test_percentages_and_units_must_mean_what_they_did():
    def rates(pattern, first):
        return save_csv("rates.csv", [{"r": pattern(n), "y": n + 0.5} for n in range(first, 99, 4)])

    expected = predict(train(rates(str, 0)), rates(str, 1))
    assert "unit 'none', and now has '%'" in error_of(
        "predict", "rates.csv.gpe", rates("{}%".format, 1)
    )
    model = train(rates("{}%".format, 0))
    assert predict(model, rates("{}%".format, 1)) == expected
    assert predict(model, rates(lambda n: n / 100, 1)) == expected
    assert "had the unit '%'" in error_of("predict", model, rates(str, 1))
    assert "now has 'lb'" in error_of(
        "predict", train(rates("{} kg".format, 0)), rates("{} lb".format, 1)
    )


def test_a_column_that_was_empty_may_hold_text():
    blank, filled = ([row | {"note": note} for row in ROWS] for note in ("", "urgent"))
    assert predict(train(save_csv("sales.csv", blank)), save_csv("new.csv", filled)) == targets(
        ROWS
    )


@pytest.mark.parametrize("pattern", [*DAYS, "%Y-%m", "%B %Y"])
def test_dates_and_months(pattern):
    rows = ROWS if "%d" in pattern else spelled(ROWS, day=lambda day: day.replace(day=1))
    assert_reads_as(
        save_csv("sales.csv", spelled(rows, day=lambda day: day.strftime(pattern))), rows
    )


def test_times_with_am_and_pm():
    seen, new = ([{"at": datetime.time(h, m), "y": h + 0.5} for h in range(24)] for m in (10, 20))
    model = train(save_csv("times.csv", spelled(seen, at="{:%I:%M %p}".format)))
    assert predict(model, save_csv("new.csv", new)) == targets(new)


def test_day_and_month_are_never_guessed():
    rows = [{"shipped": f"0{n}/11/2024", "y": n + 0.5} for n in range(1, 9)]
    assert "'shipped'" in error_of(*training(file := save_csv("sales.csv", rows)))
    assert predict(train(file, "--date-format", "%d/%m/%Y"), file) == targets(rows)


def test_a_short_file_is_read_as_the_training_file_was_unless_it_shows_otherwise():
    rows = spelled(
        ROWS, price=with_commas, units=with_commas, y=with_commas, day="{:%d/%m/%Y}".format
    )
    rows[0]["price"] = "unknown"
    model = train(save_csv("sales.csv", rows, ";"), "--na", "unknown")

    def one(line):
        return predict(model, save("new.csv", ["city;price;units;day", "Porto;" + line]))

    assert one("unknown;3.900;01/12/2024") == one(";3900;2024-12-01") != one(";3;2024-01-12")
    assert one("7.5;3.900;12/13/2024") == one("7,5;3,9;13/12/2024") != one("7,5;3900;13/12/2024")


LONG_IDS = [str(12345678901234567 + n) for n in range(5)]


@pytest.mark.parametrize("flags", [(), ("--categorical", "code")])
@pytest.mark.parametrize(
    "codes", [["007", "7", "07", "012", "12"], LONG_IDS, ["9" * 24, "9" * 23 + "8"]]
)
def test_different_codes_stay_different(codes, flags):
    model = train(save_csv("codes.csv", rows := by_code(codes)), *flags)
    new = save_csv("new.csv", [*rows, {"code": "pending", "y": 0}])
    assert predict(model, new)[:-1] == targets(rows)


def test_a_padded_code_is_new_and_is_counted():
    model = train(save_csv("codes.csv", by_code(["7", "8", "9", "10"])), "--categorical", "code")
    new = save_csv("new.csv", by_code(["555", "007", "008", "8"]))
    unseen, *padded, _ = predict(model, new)[:4]
    assert padded == [unseen, unseen]
    assert "'code' has 30 values that the model never saw" in run("predict", model, new).stderr


WHOLE, POINTED = ["1", "2", "3"], ["1.0", "2.0", "3.0"]


@pytest.mark.parametrize(
    ("seen", "new"), [(WHOLE, POINTED), ([*WHOLE, "other"], POINTED), (POINTED, WHOLE)]
)
def test_a_whole_number_is_one_level_with_or_without_a_point(seen, new):
    model = train(save_csv("codes.csv", by_code(seen)), "--categorical", "code")
    assert predict(model, save_csv("new.csv", by_code(new))) == targets(by_code(new))


@pytest.mark.parametrize("write", [save_csv, save_parquet])
@pytest.mark.parametrize("spell", [str.upper, str.lower, " {} ".format])
def test_respelled_categories(spell, write):
    name = "new.csv" if write is save_csv else "new.parquet"
    assert_reads_as(write(name, ROWS[:90] + spelled(ROWS[90:], city=spell)), ROWS)


def test_respelled_labels_are_one_class_unless_the_case_is_kept():
    rows = [row | {"y": "Yes" if row["units"] > 2000 else "No"} for row in ROWS]
    file = save_csv(
        "typed.csv", rows[:100] + spelled(rows[100:], y=lambda y: y.replace("Yes", "yes "))
    )
    assert "In 'y', taking 'yes' as 'Yes'" in run(*training(file)).stderr
    assert predict("typed.csv.gpe", file) == [row["y"] for row in rows]
    assert {*predict(train(file, "--keep-case"), file)} == {"Yes", "yes", "No"}


@pytest.mark.parametrize("first", ["lacks a column", "whole numbers", "all missing"])
def test_the_first_part_does_not_settle_a_folders_columns(first):
    rows = spelled(ROWS[:40], price=int if first == "whole numbers" else lambda _: None)
    table = pa.Table.from_pylist(rows)
    save_parquet(
        "parts/part-0.parquet", table.drop_columns(["price"] * (first == "lacks a column"))
    )
    save_parquet("parts/part-1.parquet", ROWS[40:])
    rows = rows + ROWS[40:]
    if first == "lacks a column":  # which then comes last
        rows = [
            {name: row[name] for name in ("city", "units", "day", "y", "price")} for row in rows
        ]
    assert_reads_as("parts", rows)


def test_parts_are_in_the_order_of_their_numbers_and_keep_their_zeros():
    stores = ["007", "012", "120"]
    for n in range(12):
        save_parquet(f"parts/store={stores[n // 4]}/part-{n + 7}.parquet", ROWS[10 * n :][:10])
    found = json_of("predict", train(save_csv("clean.csv", ROWS)), "parts", "--keep", "store")
    assert [row["store"] for row in found] == [store for store in stores for _ in range(40)]
    assert [row["prediction"] for row in found] == targets(ROWS)


def test_uuids_are_categories():
    rows = by_code([uuid.UUID(int=7 << 64 | n) for n in range(4)])
    codes = pa.array([row["code"].bytes for row in rows], pa.uuid())
    file = save_parquet("codes.parquet", pa.table({"code": codes, "y": [row["y"] for row in rows]}))
    assert predict(train(file), file) == targets(rows)
    assert predict(f"{file}.gpe", save_csv("codes.csv", rows)) == targets(rows)


def test_string_views_are_text():
    table = pa.Table.from_pylist(rows := ROWS[:110] + spelled(ROWS[110:], y=lambda _: None))
    table = table.set_column(0, "city", table["city"].cast(pa.string_view()))
    assert_reads_as(save_parquet("sales.parquet", table), rows)
