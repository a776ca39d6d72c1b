"""A workbook gives the model that its table gives as CSV, and a hostile one is refused."""

from datetime import date, datetime, timedelta

import pytest
from running import (
    classify,
    description,
    fingerprint,
    forecast,
    gyre,
    messages,
    predictions,
    refusal,
    respelled,
    sales,
    save,
    with_cell,
)
from workbooks import Raw, parts_of, workbook, zipped


def first_time(folder, content, *flags):
    fingerprint(forecast, folder, content, *flags)
    return predictions(folder / "model", folder / "data")[0]["date"]


NOTES = [["About this book"], ["Ask", "Ann"]]
FORMS = {
    "shared strings": workbook,
    "inline strings": lambda rows: workbook(rows, inline=True, references=False),
    "rich strings": lambda rows: workbook(rows, rich=True, folder="/xl/"),
    "prefixes": lambda rows: workbook(rows, prefix=True, inline=True, rich=True, folder="../xl/"),
    "title": lambda rows: workbook([[None, rows[0][1]], [], *([None, *row] for row in rows)]),
    "remarks": lambda rows: workbook([*rows[:3], [*rows[3], None, "check"], [], *rows[4:]]),
    "second sheet": lambda rows: workbook({"Notes": NOTES, "Empty": [], "Data": rows}),
    "described columns": lambda rows: workbook(
        {"Read me": [["Column", "Meaning"], *([name, "..."] for name in rows[0])], "Data": rows}
    ),
    "hidden copy": lambda rows: workbook({"Old": rows[:20], "New": rows}, hidden=["Old"]),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms(form, clean, tmp_path):
    assert fingerprint(classify, tmp_path / "a", FORMS[form](messages())) == clean[classify]
    assert fingerprint(forecast, tmp_path / "b", FORMS[form](sales())) == clean[forecast]


@pytest.mark.parametrize(
    "how",
    [
        {"from_1904": True},
        {"date_format": 31},
        {"date_format": "[$-F800]dddd\\,\\ mmmm\\ dd\\,\\ yyyy"},
        {"date_format": 'YYYY"-"MM"-"DD;@'},
        {"date_format": "mmm"},
    ],
)
def test_dates_are_styled_numbers(how, tmp_path):
    assert first_time(tmp_path, workbook(sales(), **how)) == "2024-04-30"


def labels_of(folder, values, **how):
    """The classes show exactly what text each cell became."""
    rows = [messages()[0], *([f"word {i}", values[i % len(values)]] for i in range(30))]
    fingerprint(classify, folder, workbook(rows, **how))
    return set(description(folder / "model")["classes"])


def test_each_kind_of_cell_becomes_its_text(tmp_path):
    cells = {
        "1.1": 1.1,
        "TRUE": True,
        "FALSE": False,
        "1900-02-28": Raw('s="1"><v>59</v>'),
        "1900-03-01": date(1900, 3, 1),
        "1850-06-01": date(1850, 6, 1),
        "2024-02-29 13:00:00": Raw('s="1"><v>45351.54166664</v>'),
        "07:30:00": datetime(2024, 1, 1, 7, 30).time(),
        "2024-01-31T00:00:00": Raw('t="d"><v>2024-01-31T00:00:00</v>'),
        "a b_x0041_é": "a_x0020_b_x005F_x0041_e\u0301",
        "found": Raw('t="str"><f>A1</f><v>found</v>'),
        "42": Raw("><f>6*7</f><v>42</v>"),
    }
    assert labels_of(tmp_path, list(cells.values())) == set(cells)
    spans = [Raw('s="1"><v>1.5</v>'), Raw('s="1"><v>0.25</v>')]
    assert labels_of(tmp_path / "a", spans, date_format="[h]:mm") == {"36:00:00", "06:00:00"}


def test_any_error_is_a_missing_label(tmp_path):
    assert labels_of(tmp_path, [*"ababababa", Raw('t="e"><v>#NAME?</v>')]) == {"a", "b"}


def test_a_sheet_that_describes_the_columns_is_passed_over(tmp_path):
    fingerprint(classify, tmp_path, FORMS["described columns"](messages()))
    assert len(predictions(tmp_path / "model", tmp_path / "data")) == 90


def test_hours(tmp_path):
    rows = sales()
    for hour, row in enumerate(rows[1:]):
        row[0] = datetime(2024, 1, 1) + timedelta(hours=hour)
    assert first_time(tmp_path, workbook(rows, date_format=22)).startswith("2024-01-06 00:00")


def test_only_numbers_kept_as_text_have_a_decimal_mark_in_doubt(tmp_path):
    rows = respelled(sales(), 1, lambda x: round(x / 1000, 3))
    expected = fingerprint(forecast, tmp_path / "a", rows)
    mixed = workbook(with_cell(rows, 5, 1, str(rows[4][1]).replace(".", ",")))
    assert fingerprint(forecast, tmp_path / "b", mixed, "--decimal", "comma") == expected


def test_errors_are_missing_values(tmp_path):
    book = workbook(with_cell(sales(), 9, 1, Raw('t="e"><f>1/0</f><v>#DIV/0!</v>')))
    expected = fingerprint(forecast, tmp_path / "a", with_cell(sales(), 9, 1, ""))
    assert fingerprint(forecast, tmp_path / "b", book) == expected


@pytest.mark.parametrize("stored", ["", "0"])
def test_formulas_that_were_never_worked_out_are_not_zeros(stored, tmp_path):
    rows = respelled(sales(), 1, lambda _: Raw(f"><f>C1*2</f><v>{stored}</v>"))
    path = save(tmp_path / "b", workbook(rows, after_sheets='<calcPr fullCalcOnLoad="1"/>'))
    assert "row 2, column 2: the formula has not been" in refusal(*forecast(path, tmp_path / "m"))


def test_a_merged_label_belongs_to_each_of_its_rows(clean, tmp_path):
    rows = [messages()[0], *sorted(messages()[1:], key=lambda row: row[1])]
    for i, row in enumerate(rows[1:]):
        row[1] = None if i % 30 else row[1]
    merged = "".join(f'<mergeCell ref="B{i}:B{i + 29}"/>' for i in (2, 32, 62))
    book = workbook(rows, after_cells=f"<mergeCells>{merged}</mergeCells>")
    assert fingerprint(classify, tmp_path, book) == clean[classify]


def test_choosing_a_sheet(clean, tmp_path):
    sheets = {"Notes": NOTES, "Test": messages(9), "Train": messages(), "Old": messages(6)}
    path, model = save(tmp_path / "b", workbook(sheets, hidden=["Old"])), tmp_path / "model"
    assert 'sheets "Test", "Train"; name one' in refusal(*classify(path, model), status=2)
    assert '"Old" (hidden)' in refusal(*classify(path, model, "--sheet", "x"), status=2)
    assert "no sheet that is shown has" in refusal(*forecast(path, model), status=2)
    assert fingerprint(classify, tmp_path, path.read_bytes(), "--sheet", "train") == clean[classify]
    assert 'the sheet "Train" is read' in gyre("predict", model, path).stderr
    assert len(predictions(model, path, "--sheet", 2)) == 9
    assert len(predictions(model, path, "--sheet", "Old")) == 6


def with_sheet(xml):
    return zipped(parts_of(sales()) | {"xl/worksheets/0.xml": xml})


def cells(xml):
    return with_sheet(f"<worksheet><sheetData>{xml}</sheetData></worksheet>")


def declaring_size(book, size):
    """Changes the size that the archive's directory gives for the sheet."""
    at = book.rindex(b"xl/worksheets/0.xml") - 22
    return book[:at] + size.to_bytes(4, "little") + book[at + 4 :]


def repeated_string():
    return zipped(
        parts_of([["x"] * 20] * 20) | {"xl/strings.xml": f"<si><t>{'x' * 900_000}</t></si>"}
    )


WRONG = {
    "word": (
        lambda: workbook({"a": NOTES, "b": with_cell(sales(), 9, 1, "n 3")}),
        'sheet "b", cell B9 ("sales"): "n 3" is not a number',
    ),
    "cut short": (lambda: workbook(sales())[:-30], "damaged or cut short"),
    "broken xml": (lambda: cells("<row>"), "0.xml: mismatched tag"),
    "no such string": (lambda: cells('<row><c t="s"><v>99</v></c></row>'), "a string that is not"),
    "entities": (lambda: with_sheet('<!DOCTYPE a [<!ENTITY b "c">]><a>&b;</a>'), "document type"),
    "nesting": (lambda: with_sheet("<a>" * 1000), "nested too deeply"),
    "long tag": (lambda: with_sheet(f'<a b="{"c" * 2**21}"/>'), "over 1 MiB"),
    "bomb": (lambda: declaring_size(workbook(sales()), 2**31), "unpacks to more than 256 MiB"),
    "repeated string": (repeated_string, "more than 256 MiB of text"),
    "far column": (lambda: cells('<row><c r="XFD1"><v>1</v></c></row>'), "at most 4096 columns"),
    "sparse": (
        lambda: cells("".join(f'<row><c r="FAA{i}"><v>1</v></c></row>' for i in range(1, 6000))),
        "nearly all are empty",
    ),
    "xls": (lambda: b"\xd0\xcf\x11\xe0\xa1\xb1", "an old Excel file (.xls)"),
    "xlsb": (lambda: zipped({"xl/workbook.bin": ""}), "(.xlsb); save it as .xlsx"),
    "ods": (lambda: zipped({"META-INF/manifest.xml": ""}), ".ods; save it as .xlsx"),
    "zip": (lambda: zipped({"data.csv": "a,b"}), "a zip archive, and no workbook; unpack"),
    "html": (lambda: "<html><table><tr><td>sales", "an XML or HTML page"),
    "parquet": (lambda: b"PAR1\x15\4", "a Parquet file; save it as CSV"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_workbook_is_refused_with_its_cause(case, tmp_path):
    content, expected = WRONG[case]
    assert expected in refusal(*forecast(save(tmp_path / "book", content()), tmp_path / "m"))
