"""What the classifier learns, reports and exports, on data whose answer is known."""

import random
import re

import numpy as np
import pytest
from exported import literal, printed_by
from running import classify, gyre, messages, predictions, refusal, results, save

QUICK = ["--size", 16, "--steps", 120, "--rate", 0.03, "--batch", 16]


def test_eval_agrees_with_predict(tmp_path):
    folder = tmp_path / "m"
    outcome = results(*classify(save(tmp_path / "data", messages(150)), folder, *QUICK))
    assert outcome["examples"] == 15 and outcome["accuracy"] == 1

    rows = messages(200, seed=1)
    answers = predictions(folder, save(tmp_path / "texts", [row[:1] for row in rows]))
    assert [[answer["text"], answer["label"]] for answer in answers] == rows[1:]
    measured = results("eval", folder, save(tmp_path / "test", [*rows, ["soup", "unheard of"]]))
    assert measured["examples"] == 201 and measured["accuracy"] == pytest.approx(200 / 201)
    nats = -np.log([float(answer["probability"]) for answer in answers])
    assert measured["loss"] == pytest.approx(nats.mean(), rel=1e-3)
    assert measured["step"] == outcome["best_step"]

    gaps = predictions(folder, save(tmp_path / "gaps", "id,body\n1,\n2,dog\n"), "--text", "body")
    assert [answer["label"] for answer in gaps] == ["", "pets"]


def test_a_script_without_spaces(tmp_path):
    pick = random.Random(0)

    def row(i):
        noise = ["".join(pick.choices("的一是在不了有和人这", k=4)) for _ in range(2)]
        return [("退款", "แมว")[i % 2].join(noise), "ab"[i % 2]]

    path = save(tmp_path / "data", [messages()[0], *map(row, range(200))])
    assert results(*classify(path, tmp_path / "m", *QUICK))["accuracy"] == 1


@pytest.mark.parametrize(
    ("flags", "share"),
    [
        ([], 0.2),
        (["--balance"], 0.5),
        (["--weight", "cost"], 0.8),
        (["--weight", "cost", "--balance"], 0.5),
    ],
)
def test_weights_set_the_odds_where_the_text_tells_nothing(flags, share, tmp_path):
    rows = [["same", "rare", 16] if i % 5 == 0 else ["same", "usual", 1] for i in range(200)]
    path = save(tmp_path / "data", [[*messages()[0], "cost"], *rows])
    gyre(*classify(path, tmp_path / "m", "--steps", 150, "--rate", 0.02, "--dropout", 0, *flags))
    answer = predictions(tmp_path / "m", path)[0]
    assert float(
        answer["probability" if answer["label"] == "rare" else "second_probability"]
    ) == pytest.approx(share, abs=0.06)


def test_a_negative_weight_is_refused(tmp_path):
    path = save(tmp_path / "data", [[*messages()[0], "cost"], ["a", "b", 1], ["c", "d", -1]])
    assert 'line 3, column 3 ("cost")' in refusal(
        *classify(path, tmp_path / "m", "--weight", "cost")
    )


def features(text):
    for token in re.findall(r"[^\W_]+|\S", text.lower()):
        parts = [f"b:{token[:3]}", f"c:{token[:5]}", f"e:{token[-3:]}"]
        yield [f"w:{token[:32]}", *(parts if token.isalnum() else [""] * 3)]


def test_a_classifier_gives_the_same_labels_whatever_they_are(tmp_path):
    hostile = 'x*/ "??/\\ %s é'
    rows = [[text, hostile if topic == "pets" else topic] for text, topic in messages()]
    gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", "--rate", 0.03))
    texts = ['My DOG is "so" here;', "café", "well, brakes again"]
    body = ""
    for text in texts:
        tokens = list(features(text))
        numbers = ", ".join(f"number_of({literal(f)})" for token in tokens for f in token)
        body += rf"""
        RUN(&net_initial, &((net_inputs){{{{(int32_t[]){{{numbers}}}, {{{len(tokens)}, 4}}}}}}));
        for (int c = 0; c < NET_CLASSES_SIZE; c++)
            printf("%s\t%f\t", net_classes[c], exp(out.log_probabilities[c]));
        puts("");"""
    new = save(tmp_path / "new", [["message text"], *([text] for text in texts)])
    expected = predictions(tmp_path / "m", new)
    assert expected[0]["label"] == hostile
    for row, line in zip(expected, printed_by(tmp_path, body).splitlines(), strict=True):
        cells = line.split("\t")
        chances = dict(zip(cells[::2], map(float, cells[1::2])))
        for which in ("", "second_"):
            chance = float(row[f"{which}probability"])
            assert chances[row[f"{which}label"]] == pytest.approx(chance, abs=1e-5)
