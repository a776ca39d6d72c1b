"""Rows with several labels: the forms of file, the figures and the predictions."""

import json
import random

import numpy as np
import pytest
from running import classify, description, fingerprint, gyre, predictions, refusal, results, save

HEADER = ["message text", "topic"]
CUES = {"billing": "refund", "delivery": "parcel", "urgent": "now"}


def tickets(count=120, seed=0):
    """Each label has a word that gives it away. Some rows have none."""
    pick = random.Random(seed)
    rows = []
    for _ in range(count):
        labels = [label for label in CUES if pick.random() < 0.4]
        words = [*pick.choices(["my", "the", "is", "here"], k=3), *map(CUES.get, labels)]
        rows.append((" ".join(pick.sample(words, len(words))), labels))
    return rows


def spelled(spell, rows=None):
    return [HEADER, *([text, spell(labels)] for text, labels in rows or tickets())]


def marked(yes, no):
    rows = ([text, *(yes if c in labels else no for c in CUES)] for text, labels in tickets())
    return [[HEADER[0], *CUES], *rows]


COLUMNS = ["--label", ",".join(CUES)]
FORMS = {
    "semicolon": (spelled(lambda labels: "; ".join(reversed(labels))), []),
    "bar": (spelled("|".join), []),
    "space": (spelled(" ".join), []),
    "line break": (spelled("\n".join), []),
    "repeats": (spelled(lambda labels: ",".join(labels + labels[:1])), []),
    "python": (spelled(str), []),
    "numpy": (spelled(lambda labels: str(np.array(labels))), []),
    "postgres": (spelled(lambda labels: "{" + ",".join(labels) + "}"), []),
    "named": (spelled(" and ".join), ["--label-separator", " and "]),
    "json": ("".join(json.dumps(dict(zip(HEADER, row))) + "\n" for row in tickets()), []),
    "zeros and ones": (marked(1, 0), COLUMNS),
    "truth": (marked("TRUE", "FALSE"), COLUMNS),
    "crosses": (marked("x", ""), COLUMNS),
}


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    folder = tmp_path_factory.mktemp("desk")
    data = save(folder / "data", spelled(",".join))
    done = gyre(*classify(data, folder / "m", "--steps", 100, "--rate", 0.03))
    assert "is taken as several labels" in done.stderr and "no label applies" in done.stderr
    assert "Each label is predicted by itself" in (folder / "m/report.html").read_text("utf-8")
    return folder


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows(form, desk, tmp_path):
    content, flags = FORMS[form]
    expected = description(desk / "m")["data"]["fingerprint"]
    assert fingerprint(classify, tmp_path, content, *flags) == expected
    if form != "space":
        measured = results("eval", desk / "m", tmp_path / "data", *flags)
        assert measured == results("eval", desk / "m", desk / "data")


def test_the_figures_follow_from_the_predictions(desk, tmp_path):
    rows = tickets(60, seed=1)
    answers = predictions(desk / "m", save(tmp_path / "new", spelled(",".join, rows)))
    assert [answer["labels"] for answer in answers] == [",".join(labels) for _, labels in rows]

    wrong = [(text, ["urgent"] if i % 4 == 0 else labels) for i, (text, labels) in enumerate(rows)]
    truth = np.array([[c in labels for c in CUES] for _, labels in wrong])
    chances = np.array([[float(answer[f"probability_{c}"]) for c in CUES] for answer in answers])
    chosen = chances > 0.5
    right, both = (truth & chosen).sum(0), truth.sum(0) + chosen.sum(0)
    measured = results("eval", desk / "m", save(tmp_path / "test", spelled(",".join, wrong)))
    assert measured["micro_f1"] == pytest.approx(2 * right.sum() / both.sum())
    assert measured["macro_f1"] == pytest.approx((2 * right / both).mean())
    assert measured["exact_match"] == pytest.approx((truth == chosen).all(1).mean())
    nats = -np.log(np.where(truth, chances, 1 - chances)).sum(1).mean()
    assert measured["loss"] == pytest.approx(nats, rel=1e-2)

    unknown = results("eval", desk / "m", save(tmp_path / "u", [HEADER, ["now", "urgent,new"]]))
    assert (unknown["micro_f1"], unknown["exact_match"]) == (pytest.approx(2 / 3), 0)
    gap = gyre("predict", desk / "m", save(tmp_path / "gap", "message text\n\nnow\n")).stdout
    assert gap.splitlines()[1] == ",,,,"


@pytest.mark.parametrize("flags", [["--cell", "gru"], ["--balance", "--replicas", 2]])
def test_several_labels_with_other_flags(flags, desk, tmp_path):
    quick = ["--steps", 100, "--rate", 0.03, "--dropout", 0]
    assert results(*classify(desk / "data", tmp_path / "m", *quick, *flags))["exact_match"] == 1
    gyre("export", tmp_path / "m", "--out", tmp_path / "net")


@pytest.mark.parametrize(
    ("cells", "flags", "classes", "said"),
    [
        (["Food, drink", "Travel"], [], None, '"Food, drink" is not split at ","'),
        (["Food, drink", "Food", "Travel"], [], None, "pass --label-separator ','"),
        (["Yes, surely", "Yes, maybe", "No, surely", "No, maybe"], [], None, "is not split"),
        (["Cars|Tyres", "Cars|Brakes", "Pets|Dogs", "Pets"], [], None, "is not split"),
        (["very good", "good", "bad", "very bad"], [], None, ""),
        (["1", "1,5", "2,5", "5"], [], None, ""),
        (["(Food, drink)", "[deleted]"], [], None, ""),
        (["0-1,000", "1,000-5,000", "5,000-10,000", "10,000+"], [], None, "is not split"),
        (["Smith, John", "Doe, John", "Lee, Ann", "Unassigned"], [], None, "is not split"),
        (["Cars|Other", "Cars|Tyres", "Home|Other", "Home|Garden", "Misc"], [], None, "not split"),
        (["Sales", "Sales Manager", "Manager", "Support"], [], None, ""),
        (["a,b", "b,a", "b,c"], [], ["a", "b", "c"], "warning: "),
        (["['a']", "['b']", "[]"], [], ["a", "b"], "a list of labels"),
        (["a", "a,b", "b"], ["--label-separator", ""], None, ""),
        (["a,b", "c"], ["--label-separator", ","], ["a", "b", "c"], ""),
        (["a,b", "b;c", "c", "b"], [], ["a", "b", "c"], "several labels"),
        (["Food, drink|Pets", "Pets", "Food, drink"], [], ["Food, drink", "Pets"], "several labels"),
        (['["a, b", "caf\\u00e9"]', "[]"], [], ["a, b", "café"], "a list of labels"),
        (["[1, 0, 1]", "[0, 0, 1]", "[0, 1, 1]"], [], ["1", "2", "3"], "by their positions"),
    ],
)
def test_the_content_tells_a_list_from_a_name(cells, flags, classes, said, tmp_path):
    rows = [[f"word{i} {k}", cell] for i, cell in enumerate(cells) for k in range(3)]
    path = save(tmp_path / "data", [HEADER, *rows])
    assert said in gyre(*classify(path, tmp_path / "m", "--steps", 1, *flags)).stderr
    found = description(tmp_path / "m")
    assert found["classes"] == (classes or sorted(cells))
    assert found["facts"]["several_labels"] == bool(classes)


@pytest.mark.parametrize("second", [["b"], ["a", None, "b"]])
def test_an_empty_array_is_no_label_and_null_is_a_missing_one(second, tmp_path):
    rows = [[f"word{i}", labels] for i in range(5) for labels in (["a"], second, [], None)]
    fingerprint(classify, tmp_path, "".join(json.dumps(dict(zip(HEADER, r))) + "\n" for r in rows))
    found = description(tmp_path / "model")
    assert found["classes"] == ["a", "b"] and found["facts"]["several_labels"]
    assert found["data"]["training"] + found["data"]["held_out"] == 15


def test_columns_of_labels_hold_only_answers(tmp_path):
    rows = marked(1, 0)
    rows[5][2] = ""
    done = gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", "--steps", 1, *COLUMNS))
    assert 'line 6, column 3 ("delivery"): the label is missing' in done.stderr
    rows[5][2] = -1
    message = refusal(*classify(save(tmp_path / "data", rows), tmp_path / "n", *COLUMNS))
    assert 'line 6, column 3 ("delivery"): "-1" is neither 0 nor 1' in message


def test_a_run_that_took_each_cell_for_a_class_resumes_so(desk, tmp_path):
    """Folders without facts are those of the first release."""
    folder, flags = tmp_path / "m", ["--cell", "lstm", "--patience", 0]
    gyre(*classify(desk / "data", folder, *flags, "--steps", 2, "--label-separator", ""))
    old = description(folder)
    del old["facts"], old["options"]["label-separator"]
    save(folder / "model.json", json.dumps(old))
    assert "accuracy" in results(*classify(desk / "data", folder, "--patience", 0, "--steps", 4))
    assert "billing,urgent" in description(folder)["classes"]
