"""JSON, fastText's form, and tables without a header or with totals give a clean file's model."""

import json
import random

import pytest
from running import (
    as_csv,
    classify,
    description,
    fingerprint,
    forecast,
    gyre,
    messages,
    predictions,
    refusal,
    respelled,
    results,
    sales,
    save,
    with_cell,
)
from workbooks import workbook


def said(train, folder, content, *flags):
    return gyre(*train(save(folder / "data", content), folder / "m", "--steps", 1, *flags)).stderr


def examples(folder):
    data = description(folder)["data"]
    return data["training"] + data["held_out"]


# ---- JSON


def objects(rows):
    return [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]


def lines(items, **how):
    return "".join(json.dumps(item, default=str, **how) + "\n" for item in items)


def untidy(rows):
    pick = random.Random(0)
    for item in objects(rows):
        extra = [("seen", None), ("by", {"who": "me", "with": [{"a": "}"}]}), ("x", float("nan"))]
        pairs = [*item.items(), *pick.sample(extra, pick.randint(0, 3))]
        yield dict(pick.sample(pairs, len(pairs)))


JSON_FORMS = {
    "lines": lambda rows: lines(objects(rows)),
    "untidy": lambda rows: lines(untidy(rows), ensure_ascii=False).replace("\n", "\r\n\r\n"),
    "indented": lambda rows: lines(objects(rows), indent=2).encode("utf-16"),
    "comments": lambda rows: f"```json\n# From today\n{lines(objects(rows))}```\n",
    "array": lambda rows: json.dumps(objects(rows), default=str, indent=1),
}


@pytest.mark.parametrize("form", JSON_FORMS)
def test_json(form, clean, tmp_path):
    assert fingerprint(classify, tmp_path / "a", JSON_FORMS[form](messages())) == clean[classify]
    assert fingerprint(forecast, tmp_path / "b", JSON_FORMS[form](sales())) == clean[forecast]


def test_json_values_keep_their_spelling(tmp_path):
    values = {"12345678901234567891": 12345678901234567891, "true": True, "-1.5e-07": -1.5e-7}
    values |= {"a b": "a\0b", "é": " e\u0301", "one": ["one"]}
    items = [
        {"n": [i, 2], "a": {"text": f"w{i}", "y": y}} for i in range(4) for y in values.values()
    ]
    fingerprint(classify, tmp_path, lines(items), "--text", "a.text", "--label", "a.y")
    assert set(description(tmp_path / "model")["classes"]) == set(values)


def test_json_numbers_have_a_decimal_point(tmp_path):
    rows = respelled(sales(), 1, lambda x: round(x / 1000, 3))
    got = fingerprint(forecast, tmp_path / "a", lines(objects(rows)), "--decimal", "comma")
    assert got == fingerprint(forecast, tmp_path / "b", rows)


@pytest.mark.parametrize(
    "whole",
    [
        {"message text": {"0": "soup", "1": "dog"}, "topic": {"0": "food", "1": "pets"}},
        {"message text": ["soup", "dog"], "topic": ["food", "pets"]},
        {"columns": ["message text", "topic"], "index": [0], "data": [["soup", "food"]]},
    ],
)
def test_json_of_a_whole_table_is_refused(whole, tmp_path):
    path = save(tmp_path / "data", json.dumps(whole))
    assert 'orient="records"' in refusal(*classify(path, tmp_path / "m"))


# ---- fastText


@pytest.mark.parametrize(
    "form", ["__label__{1} {0}\n", "__label__{1}\u00a0{0}\n", "{0}\t__label__{1}\r\n"]
)
def test_fasttext(form, clean, tmp_path):
    content = "".join(form.format(*row) for row in messages()[1:])
    flags = "--text", "text", "--label", "label"
    assert fingerprint(classify, tmp_path, content, *flags) == clean[classify]


def test_csv_may_have_the_labels_of_fasttext(tmp_path):
    rows = respelled([row[::-1] for row in messages()], 0, "__label__{}".format)
    fingerprint(classify, tmp_path, as_csv(rows, delimiter="\t"))
    assert description(tmp_path / "model")["classes"][0] == "__label__cars"


# ---- Columns by number

BY_NUMBER = {
    "no header": lambda rows: rows[1:],
    "tabs": lambda rows: as_csv(rows[1:], delimiter="\t"),
    "title": lambda rows: as_csv([["Exported today, by hand"], [], *rows[1:]], delimiter=";"),
    "header": lambda rows: rows,
    "unusual header": lambda rows: [["foo", "bar"], *rows[1:]],
    "facts above": lambda rows: [["Station", "Oslo"], [], ["text", "label"], *rows[1:]],
    "repeated header": lambda rows: [*rows[:9], rows[0], *rows[9:]],
    "workbook": lambda rows: workbook([["Report"], *rows[1:]]),
}


def series():
    return [row[:2] for row in sales()]


@pytest.fixture(scope="module")
def next_sales(tmp_path_factory):
    return forecast_of(tmp_path_factory.mktemp("c"), series())


def forecast_of(folder, content, *flags):
    fingerprint(forecast, folder, content, *flags)
    return [list(row.values()) for row in predictions(folder / "model", folder / "data")]


@pytest.mark.parametrize("form", BY_NUMBER)
def test_columns_by_number(form, clean, next_sales, tmp_path):
    content, flags = BY_NUMBER[form](messages()), ["--text", 1, "--label", 2]
    assert fingerprint(classify, tmp_path / "a", content, *flags) == clean[classify]
    assert forecast_of(tmp_path / "b", BY_NUMBER[form](series()), "--target", 2) == next_sales


@pytest.mark.parametrize(
    ("header", "target"), [(["date", 2020], 2020), ([0, 1], 1), (["", 0], 0), (["", 0], 2)]
)
def test_a_heading_that_is_a_number_wins(header, target, next_sales, tmp_path):
    assert forecast_of(tmp_path, [header, *series()[1:]], "--target", target) == next_sales


def test_a_label_is_not_taken_for_the_number_of_its_column(tmp_path):
    rows = [[i % 2 + 1, text] for i, (text, _) in enumerate(messages()[1:])]
    said(classify, tmp_path, rows, "--label", 1, "--text", 2)
    assert examples(tmp_path / "m") == 90


def test_a_doubtful_header_is_asked_about(tmp_path):
    rows, flags = messages(), ["--text", 1, "--label", 2]
    path = save(tmp_path / "data", [["What would you like to tell us?", "Q2"], *rows[1:]])
    assert "line 1: may be a header" in refusal(*classify(path, tmp_path / "m", *flags))
    for answer, count in ("yes", 90), ("no", 91):
        gyre(*classify(path, tmp_path / answer, *flags, "--steps", 1, "--header", answer))
        assert (
            examples(tmp_path / answer)
            == count
            == results("eval", tmp_path / answer, path)["examples"]
        )


def test_a_list_of_numbers_is_not_cut_at_its_decimal_commas(tmp_path):
    values = "".join(f"{row[1]}\n" for row in series()[1:])
    path = save(tmp_path / "data", values.replace(".", ","))
    assert "may be one number" in refusal(*forecast(path, tmp_path / "m", "--target", 1))
    got = forecast_of(tmp_path / "a", path.read_text(), "--target", 1, "--decimal", "comma")
    assert got == forecast_of(tmp_path / "b", values, "--target", 1)


def test_a_model_trained_by_numbers_reads_later_files(tmp_path):
    said(classify, tmp_path, messages()[1:], "--text", 1, "--label", 2)
    for content, count in [
        (messages(2)[1:], 2),
        ([["text", "label"], *messages(2)[1:]], 2),
        ("soup\n", 1),
        ("my dog, my cat\nsoup\nbread, well, again\n", 3),
    ]:
        assert len(predictions(tmp_path / "m", save(tmp_path / "new", content))) == count
    path = save(tmp_path / "new", [["soup", "food"], ["bread", "food"]])
    assert 'by number: 1 ("soup")' in refusal(
        "predict", tmp_path / "m", path, "--text", "x", status=2
    )


# ---- Uneven rows, totals and footnotes


def totals(rows, name):
    return [name, round(sum(row[1] for row in rows), 2)]


AROUND = {
    "longer header": lambda rows: [[*rows[0], "zone A", "zone B"], *rows[1:]],
    "separator after the header": lambda rows: [[*rows[0], ""], *rows[1:]],
    "separator after the rows": lambda rows: [rows[0], *([*row, ""] for row in rows[1:])],
    "column without a name": lambda rows: [[*rows[0], ""], *([*row, "ok"] for row in rows[1:])],
    "shorter header": lambda rows: [rows[0], *([*row, "ok"] for row in rows[1:])],
    "index": lambda rows: [["", *rows[0]], *([i, *row] for i, row in enumerate(rows[1:]))],
    "rare remarks": lambda rows: [[*rows[0], "remark"], [*rows[1], "checked"], *rows[2:]],
    "units": lambda rows: [rows[0], ["", "in euros"], *rows[1:]],
    "no units": lambda rows: [rows[0], ["", "-"], *rows[1:]],
    "total": lambda rows: [*rows, totals(rows[1:], "Grand Total")],
    "total first": lambda rows: [rows[0], totals(rows[1:], "Итого:"), *rows[1:]],
    "total without a word": lambda rows: [*rows, totals(rows[1:], "")],
    "subtotals": lambda rows: [
        *rows[:32],
        totals(rows[1:32], "Jan 2024 Summe"),
        *rows[32:],
        totals(rows[32:], "合計"),
        ["Average", 1300],
    ],
    "footnotes": lambda rows: [*rows, ["Source: ONS", " 2024", " page 3"], ["* provisional"]],
    "footer": lambda rows: [*rows, totals(rows[1:], "SUM"), [], ["Printed", 120], ["by Ann", ""]],
    "workbook": lambda rows: workbook([*rows, totals(rows[1:], "Total"), [], ["1) provisional"]]),
}


@pytest.mark.parametrize("form", AROUND)
def test_what_stands_around_a_series(form, next_sales, tmp_path):
    assert forecast_of(tmp_path, AROUND[form](series())) == next_sales


def test_a_row_may_end_early_if_it_is_a_series(tmp_path):
    months = "Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec".split()
    rows = [["year", *months], *([2015 + i, *range(i, i + 12)] for i in range(8)), [2023, 8, 9]]
    assert forecast_of(tmp_path, rows)[0][0].startswith("2023-03")


def test_totals_are_named_and_other_uses_of_the_word_are_kept(next_sales, tmp_path):
    assert 'line 122, column 1 ("date"): "Grand Total" is taken as a row of totals' in said(
        forecast, tmp_path, AROUND["total"](series())
    )
    measured = [["measure", *series()[0]], *(["Total", *row] for row in series()[1:])]
    assert forecast_of(tmp_path / "a", measured) == next_sales
    remarked = with_cell([[*row, "-"] for row in series()], 121, 2, "total")
    assert forecast_of(tmp_path / "b", remarked) == next_sales
    fingerprint(classify, tmp_path / "c", [*messages(), ["total", "food"]])
    assert examples(tmp_path / "c/model") == 91


@pytest.mark.parametrize("separator", [*",;|\t", ", "])
@pytest.mark.parametrize("column", [0, 1, 2])
@pytest.mark.parametrize("distance", [1, 5])
def test_rows_joined_by_stray_quotes_are_named(separator, column, distance, tmp_path):
    rows = [[*map(str, row)] for row in series()]
    for row in rows:
        row.insert(column, "remark" if row is rows[0] else "fine")
    rows[9][column], rows[9 + distance][column] = '"odd', '16"'
    told = said(forecast, tmp_path, "".join(separator.join(row) + "\n" for row in rows))
    assert f'line 10, column {column + 1} ("remark"): the quote' in told


def test_texts_of_several_lines_are_not_suspected(tmp_path):
    rows = [*messages(), ["hi\nsoup,please", "food"], ["Dear Ann, my dog\nis ill", "pets"]]
    assert "quote" not in said(classify, tmp_path, rows)


def test_letters_in_the_first_column_are_not_suspected(tmp_path):
    rows = respelled(messages(), 0, "Hi,\n\n{}\n\nThanks,\nBob".format)
    assert "quote" not in said(classify, tmp_path, rows)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("text", ["Order\t123\nAmount\t5\nhelp", "Help\nName\tAnn\nTown\tOslo"])
def test_quoted_cells_between_tabs_may_hold_tabs(order, text, tmp_path):
    rows = [row[::order] for row in with_cell(messages(), 9, 0, text)]
    found = fingerprint(classify, tmp_path / "a", as_csv(rows, delimiter="\t"))
    assert found == fingerprint(classify, tmp_path / "b", rows)


# ---- Markers of missing values, and suffixes


def marked(rows, marker, column=1):
    for line in 9, 40, 41:
        with_cell(rows, line, column, marker)
    return rows


def cycling(values):
    return [series()[0], *([row[0], values[i % len(values)]] for i, row in enumerate(series()[1:]))]


@pytest.mark.parametrize(
    ("values", "marker"),
    [
        (range(12, 19), -200),
        (range(-5, 20), -99.9),
        (range(2, 1500, 13), -200),
        (range(0, 5000, 50), -999),
        (range(900, 1500, 7), 9999),
        (range(20, 30), -1),
        (range(15, 25), -127),
        ([0, 1], 99),
    ],
)
def test_a_marker_is_asked_about(values, marker, tmp_path):
    path = save(tmp_path / "data", marked(cycling(values), marker))
    message = refusal(*forecast(path, tmp_path / "m"))
    assert f'line 9, column 2 ("sales"): {marker}, in 3 rows' in message
    assert f"--missing {marker} if" in message and f"--real {marker} if" in message


@pytest.mark.parametrize(
    ("values", "extreme"),
    [
        (range(900, 950), 0),
        (range(90, 110), 500),
        (range(60, 80), 100),
        (range(0, 20), -1),
        (range(-40, 40), -50),
        ([19.99, 24.99, 29.99], 99.99),
        ([95.5, 97, 99.1], 99.9),
        ([0], 999),
    ],
)
def test_true_extremes_pass(values, extreme, tmp_path):
    assert "lies far" not in said(forecast, tmp_path, marked(cycling(values), extreme))


def test_settling_a_marker(tmp_path):
    expected = fingerprint(forecast, tmp_path / "a", with_cell(marked(sales(), ""), 60, 1, ""))
    rows = with_cell(with_cell(marked(sales(), -200), 9, 1, "-200.0"), 60, 1, "NA")
    continental = as_csv(rows, delimiter=";").replace(".", ",")
    for name, content in ("b", rows), ("c", continental):
        assert fingerprint(forecast, tmp_path / name, content, "--missing", -200) == expected

    both = save(tmp_path / "both", with_cell(marked(sales(), -200), 60, 1, -9999))
    assert "--missing -200,-9999 " in refusal(*forecast(both, tmp_path / "m", "--missing", -200))
    assert fingerprint(forecast, tmp_path / "d", marked(sales(), -200), "--real", -200) != expected
    assert predictions(tmp_path / "d/model", tmp_path / "d/data")


def test_a_marker_in_a_column_that_was_not_asked_for_is_missing(tmp_path):
    assert "-999, in 3 rows" in said(forecast, tmp_path, marked(sales(), -999, 2))
    expected = fingerprint(forecast, tmp_path / "a", marked(sales(), "", 2))
    assert description(tmp_path / "m")["data"]["fingerprint"] == expected


def test_suffixes(tmp_path):
    spelled = {
        "900K": 9e5,
        "1.06M": 1.06e6,
        "2B": 2e9,
        "$3bn": 3e9,
        "1.2m": 1.2e6,
        "(5.5 k)": -5500,
    }
    spelled |= {"950": 950, "1.5\u00a0Mn €": 1.5e6}
    expected = fingerprint(forecast, tmp_path / "a", cycling(list(spelled.values())))
    assert fingerprint(forecast, tmp_path / "b", cycling(list(spelled))) == expected


WRONG = {
    "broken json": ('{"sales": 1}\n{"sales": 2\n{"sales": 3}\n', "line 2: the object that begins"),
    "break in a key": ('{"a\nb": 1, "c\nd": 2, "sales": 3}\n', "line 1: the object that begins"),
    "no object": ('{"sales": 1}\n\n[2]\n', 'line 3: "[2]" is not a JSON object'),
    "cut array": ('[{"sales": 1},', "the JSON array is cut short"),
    "key twice": ('{"sales": 1, "sales": 2}', 'has the key "sales" twice'),
    "deep json": ('{"a":' * 5000, "is not valid JSON"),
    "many keys": (lines({i: 1} for i in range(5000)), "more than 4096 different keys"),
    "metres": (cycling(["5m", "7m"]), '"5m" is not a number; write M'),
    "bound": (with_cell(series(), 9, 1, "<5"), '"<5" is not a number\n'),
    "lost field": (
        [*sales()[:9], sales()[9][::2], *sales()[10:]],
        "line 10, column 3: the row has 2",
    ),
    "bare decimal commas": (
        as_csv(respelled(series(), 1, "{:.2f}".format)).replace(".", ","),
        "line 2, column 3: the row has 3 fields",
    ),
    "row names of R": (
        [["sales", "heat"], *([i, *row[1:]] for i, row in enumerate(sales()[1:], 1))],
        "each column needs a place in the header",
    ),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_file_is_refused_with_its_cause(case, tmp_path):
    content, expected = WRONG[case]
    assert expected in refusal(*forecast(save(tmp_path / "data", content), tmp_path / "m"))
