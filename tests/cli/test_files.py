"""Files as people save them give what clean ones do, and wrong ones are refused with their place."""

import csv
import gzip
import unicodedata

import pytest
from running import (
    as_csv,
    classify,
    description,
    fingerprint,
    forecast,
    gyre,
    language,
    messages,
    predictions,
    refusal,
    respelled,
    results,
    sales,
    save,
    sentences,
    trained,
    with_cell,
)

FORMS = {
    "semicolons": lambda rows: as_csv(rows, delimiter=";"),
    "tabs": lambda rows: as_csv(rows, delimiter="\t"),
    "all quoted": lambda rows: as_csv(rows, quoting=csv.QUOTE_ALL),
    "bom": lambda rows: as_csv(rows).encode("utf-8-sig"),
    "utf-16": lambda rows: as_csv(rows, delimiter="\t").replace("\n", "\r\n").encode("utf-16"),
    "latin-1": lambda rows: as_csv(rows).encode("latin-1"),
    "decomposed": lambda rows: unicodedata.normalize("NFD", as_csv(rows)),
    "crlf": lambda rows: as_csv(rows).replace("\n", "\r\n"),
    "cr": lambda rows: as_csv(rows).replace("\n", "\r").rstrip(),
    "gzip": lambda rows: gzip.compress(as_csv(rows).encode()),
    "title": lambda rows: [[rows[0][1]], ["Exported today, by hand"], [], *rows],
    "padded title": lambda rows: [["Report"] + [""] * (len(rows[0]) - 1), *rows],
    "empty rows": lambda rows: [*rows[:5], [], [" "], ["", ""], *rows[5:], [], []],
    "loose names": lambda rows: [
        [f" {name.upper().replace(' ', '_')} " for name in rows[0]],
        *rows[1:],
    ],
    "stray spaces": lambda rows: [[f" {cell}\u00a0" for cell in row] for row in rows],
    "other columns": lambda rows: [["note", *row[::-1], ""] for row in rows],
    "newest first": lambda rows: [rows[0], *rows[:0:-1]],
    "sorted": lambda rows: [rows[0], *sorted(rows[1:], key=lambda row: row[1])],
}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    data = {classify: messages(), forecast: sales(), language: sentences()}
    return {train: trained(train, tmp_path_factory.mktemp("clean"), data[train]) for train in data}


@pytest.fixture(scope="module")
def forecaster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("forecaster")
    gyre(
        *forecast(save(folder / "data", sales()), folder / "model", "--steps", 1, "--cell", "lstm")
    )
    return folder / "model"


@pytest.mark.parametrize("form", FORMS)
def test_a_table_gives_the_same_model_in_any_form(form, clean, tmp_path):
    assert trained(classify, tmp_path / "a", FORMS[form](messages())) == clean[classify]
    assert trained(forecast, tmp_path / "b", FORMS[form](sales())) == clean[forecast]


@pytest.mark.parametrize(
    "content",
    [
        sentences().replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(unicodedata.normalize("NFD", sentences()).encode("utf-8-sig")),
    ],
    ids=["utf-16", "gzip"],
)
def test_a_text_gives_the_same_model_in_any_form(content, clean, tmp_path):
    assert trained(language, tmp_path, content) == clean[language]


def test_line_breaks_in_quotes_and_tabs_without_quoting(clean, tmp_path):
    broken = respelled(messages(), 0, lambda text: text.replace(" ", "\r\n"))
    assert trained(classify, tmp_path / "a", broken) == clean[classify]
    bare = "".join("\t".join(row) + "\n" for row in messages())
    assert trained(classify, tmp_path / "b", bare) == clean[classify]


def test_stray_quotes_do_not_swallow_rows(tmp_path):
    rows = [*messages(), ['"soup', "food"], ["dog", "pets"], ['a tyre of 16"', "cars"]]
    trained(classify, tmp_path, "".join("\t".join(row) + "\n" for row in rows))
    data = description(tmp_path / "model")["data"]
    assert data["training"] + data["held_out"] == 93


@pytest.mark.parametrize(
    ("separator", "ending", "expected"),
    [
        (",", '"soup,food\ndog,pets\n16",cars\n', "the quotes make one text of lines"),
        ("\t", '"soup\tfood\n16"\tcars\n', "the quote is taken as text"),
        (",", "\ufeffMessage text,topic\nsoup,food\n", "the row repeats the header"),
        (",", "NA,food\n", "there is no text"),
    ],
)
def test_doubtful_rows_are_named(separator, ending, expected, tmp_path):
    path = save(tmp_path / "data", as_csv(messages(), delimiter=separator) + ending)
    done = gyre(*classify(path, tmp_path / "m", "--steps", 1))
    assert f'line 92, column 1 ("Message text"): {expected}' in done.stderr
    assert description(tmp_path / "m")["classes"] == ["cars", "food", "pets"]


def test_joined_files_give_the_model_of_one(clean, tmp_path):
    rows = sales()
    assert trained(forecast, tmp_path, [*rows[:50], rows[0], *rows[50:]]) == clean[forecast]


def test_a_named_encoding_and_standard_input(tmp_path):
    path = save(tmp_path / "data", ("猫が座る。\n" * 20).encode("shift_jis"))
    with path.open("rb") as stream:
        gyre(*language("-", tmp_path / "m", "--steps", 1, "--encoding", "shift_jis"), stdin=stream)
    assert set(description(tmp_path / "m")["vocabulary"]) == set("猫が座る。\n")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("año,región\n", "latin-1"),
        ("it’s a naïve dog – £5\n", "cp1252"),
        ("la città è più bella\n", "latin-1"),
        ("un cœur à côté de l’été\n", "cp1252"),
        ("Zażółć gęślą jaźń, proszę pana\n", "cp1250"),
        ("Привет, как дела у тебя сегодня\n", "cp1251"),
        ("猫が座る。\n", "shift_jis"),
        ("猫が座る。①カードが届きません。確認してください\n", "cp932"),
        ("Kartım gelmedi, lütfen yardım edin şimdi – 5 €\n", "cp1254"),
        ("猫 café\n", "utf-32"),
    ],
)
def test_an_encoding_is_found_and_named(text, encoding, tmp_path):
    path = save(tmp_path / "data", (text * 20).encode(encoding))
    assert "is read as " in gyre(*language(path, tmp_path / "m", "--steps", 1)).stderr
    assert set(description(tmp_path / "m")["vocabulary"]) == set(text)


def continental(text):
    return text.translate(str.maketrans(",.", ".,"))


NUMBERS = {
    "decimal comma": (";", lambda x: continental(f"{x}")),
    "quoted decimal comma": (",", lambda x: continental(f"{x}")),
    "thousands commas": (",", lambda x: f"{x:,}"),
    "thousands points": (";", lambda x: continental(f"{x:,}")),
    "thousands spaces": ("\t", lambda x: continental(f"{x:,}").replace(".", "\u202f")),
    "apostrophes": (";", lambda x: f"{x:,}".replace(",", "'")),
    "accounts": (",", lambda x: f"(${-x:,})" if x < 0 else f"${x:,}"),
    "minus sign and euros": (";", lambda x: continental(f"{x} €").replace("-", "\u2212")),
    "exponent": (",", lambda x: f"{x:.8E}"),
}


@pytest.mark.parametrize("form", NUMBERS)
def test_numbers(form, clean, tmp_path):
    separator, spell = NUMBERS[form]
    content = as_csv(respelled(respelled(sales(), 1, spell), 2, spell), delimiter=separator)
    assert trained(forecast, tmp_path, content) == clean[forecast]


def test_a_doubtful_mark_is_asked_about(tmp_path):
    whole = [row[:2] for row in respelled(sales(), 1, round)]
    path = save(
        tmp_path / "data.csv",
        as_csv(respelled(whole, 1, lambda x: continental(f"{x:,}")), delimiter=";"),
    )
    message = refusal(*forecast(path, tmp_path / "m"))
    assert 'data.csv, line 2, column 2 ("sales")' in message and "--decimal comma" in message
    told = results(*forecast(path, tmp_path / "m", "--steps", 1, "--decimal", "comma"))
    assert told == trained(forecast, tmp_path, whole)[1]

    # The model remembers the answer, for files that leave the same doubt.
    doubtful = save(path, respelled(whole, 1, lambda x: continental(f"{x:,}")))
    assert predictions(tmp_path / "m", doubtful) == predictions(tmp_path / "m", tmp_path / "data")


@pytest.mark.parametrize("encoding", ["shift_jis", "euc-jp", "iso-2022-jp", "utf-32be"])
def test_the_encoding_is_remembered_for_files_that_do_not_tell_theirs(encoding, tmp_path):
    text, model = "猫が座る。\n" * 20, tmp_path / "m"
    path = save(tmp_path / "data", text.encode(encoding))
    gyre(*language(path, model, "--steps", 1, "--encoding", encoding))
    expected = results("eval", model, path, "--encoding", encoding)
    assert expected["examples"] == len(text)
    assert f"is read as {encoding}" in gyre("eval", model, path).stderr
    for form in encoding, "utf-8", "utf-16":
        assert results("eval", model, save(path, text.encode(form))) == expected


def test_a_percentage_among_plain_numbers_is_named(forecaster, tmp_path):
    done = gyre("predict", forecaster, save(tmp_path / "data", with_cell(sales(), 9, 2, "5%")))
    assert 'line 9, column 3 ("heat"): 4% is read as 4' in done.stderr


@pytest.mark.parametrize("marker", ["", "NA", "-", "n/a", "#DIV/0!"])
def test_missing_values_are_named(marker, forecaster, tmp_path):
    done = gyre("predict", forecaster, save(tmp_path / "a", with_cell(sales(), 118, 1, marker)))
    assert 'line 118, column 2 ("sales"): the value is missing' in done.stderr
    repeated = with_cell(sales(), 118, 1, sales()[116][1])
    assert done.stdout == gyre("predict", forecaster, save(tmp_path / "b", repeated)).stdout

    path = save(tmp_path / "c", with_cell(messages(), 7, 1, marker))
    done = gyre(*classify(path, tmp_path / "m", "--steps", 1))
    assert 'line 7, column 2 ("topic"): the label is missing' in done.stderr
    data = description(tmp_path / "m")["data"]
    assert data["training"] + data["held_out"] == 89


@pytest.mark.parametrize("error", ["#NAME?", "#NULL!", "#SPILL!", "#CALC!"])
def test_rarer_errors_are_missing_only_among_numbers(error, forecaster, tmp_path):
    done = gyre("predict", forecaster, save(tmp_path / "a", with_cell(sales(), 118, 1, error)))
    assert "the value is missing" in done.stderr
    trained(classify, tmp_path, [*messages(), [error, "food"], ["soup", error]])
    found = description(tmp_path / "model")
    assert found["data"]["training"] + found["data"]["held_out"] == 92 and error in found["classes"]


def test_a_common_marker_may_be_a_class(tmp_path):
    path = save(
        tmp_path / "data", respelled(messages(), 1, lambda topic: topic.replace("cars", "NA"))
    )
    assert "--missing ''" in refusal(*classify(path, tmp_path / "m"))
    gyre(*classify(path, tmp_path / "m", "--steps", 1, "--missing", ""))
    assert description(tmp_path / "m")["classes"] == ["NA", "food", "pets"]
    assert results("eval", tmp_path / "m", path)["examples"] == 90


def test_labels_differ_by_more_than_case(clean, tmp_path):
    assert trained(classify, tmp_path, with_cell(messages(), 2, 1, "FOOD")) == clean[classify]


WRONG = {
    "word": (
        forecast,
        with_cell(sales(), 9, 2, "about 3"),
        ', line 9, column 3 ("heat"): "about 3" is not a number',
    ),
    "infinity": (
        forecast,
        with_cell(sales(), 9, 1, "inf"),
        ', line 9, column 2 ("sales"): "inf" is not a number',
    ),
    "other mark": (
        forecast,
        with_cell(sales(), 9, 1, "12,5"),
        ', line 9, column 2 ("sales"): "12,5" is not a number with',
    ),
    "name twice": (forecast, with_cell(sales(), 1, 2, "sales"), ", line 1: columns 2 and 3"),
    "long row": (
        classify,
        as_csv([*messages(), ["a\nb", "food"]]) + "a, b,food\n",
        ", line 94, column 3: the row has 3 fields",
    ),
    "short row": (classify, [*messages(), ["soup"]], ", line 92, column 2: the row has 1 field"),
    "open quote": (
        classify,
        as_csv(messages()) + '"soup,food\na,b\n',
        ", line 92, column 1: the opening quote is never closed",
    ),
    "stray quote": (
        classify,
        as_csv(messages()) + '"a "b" c",food\n',
        ", line 92, column 1: text follows the closing quote",
    ),
    "one class": (
        classify,
        respelled(messages(), 1, lambda _: "x"),
        ', line 2, column 2 ("topic"): every row has the label "x"',
    ),
    "header only": (classify, messages(0), ": has no rows below the header"),
    "many columns": (
        classify,
        as_csv(messages()) + "," * 5000,
        ", line 92, column 4097: a row may have at most 4096",
    ),
    "empty": (language, "", ": is empty"),
    "short text": (language, "abc", ": has 3 characters"),
    "damaged utf-8": (language, sentences(5).encode() + b"\xff", ", line 6: is not valid UTF-8"),
    "binary": (language, b"text\n\0\1\2", ", line 2: holds a NUL byte"),
    "workbook": (classify, b"PK\3\4\0", ": is a workbook"),
    "cut gzip": (language, gzip.compress(sentences().encode())[:-9], ": the gzip data is damaged"),
}


@pytest.mark.parametrize("case", WRONG)
def test_a_wrong_file_is_refused_with_the_place_and_cause(case, tmp_path):
    train, content, expected = WRONG[case]
    assert f"data.csv{expected}" in refusal(
        *train(save(tmp_path / "data.csv", content), tmp_path / "m")
    )
    assert not (tmp_path / "m").exists()


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(257 << 20)
    assert "more than 256 MiB" in refusal(*language(tmp_path / "huge", tmp_path / "m"))


@pytest.mark.parametrize("encoding", ["utf-16le", "utf-16be"])
def test_utf_16_without_a_mark_needs_its_name(encoding, tmp_path):
    content = as_csv(messages()).encode(encoding)
    assert encoding in refusal(*classify(save(tmp_path / "data", content), tmp_path / "m"))
    named = fingerprint(classify, tmp_path / "a", content, "--encoding", encoding)
    assert named == fingerprint(classify, tmp_path / "b", messages())
