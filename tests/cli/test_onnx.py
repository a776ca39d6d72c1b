"""Each kind of model as ONNX, used in onnxruntime as its metadata says, against the command's own
answers."""

import json

import numpy as np
import onnx
import onnxruntime
import pytest
from running import (
    classify, forecast, gyre, language, messages, predictions, recurrent, refusal, sales, save,
    sentences,
)  # fmt: skip
from test_classify import features as token_features
from test_tag import features as word_features
from test_tag import stories

QUICK = ["--steps", 30, "--rate", 0.03]


class Exported:
    """The model `m` in the folder."""

    def __init__(self, folder):
        path = folder / "net.onnx"
        assert f"wrote {path}" in gyre("export", folder / "m", "--out", path).stderr
        onnx.checker.check_model(path, full_check=True)
        self.session = onnxruntime.InferenceSession(path)
        self.about = self.session.get_modelmeta()

    def __getitem__(self, key):
        return json.loads(self.about.custom_metadata_map[key])

    def __call__(self, **inputs):
        names = [output.name for output in self.session.get_outputs()]
        return dict(
            zip(names, self.session.run(None, {k: np.asarray(x) for k, x in inputs.items()}))
        )

    def numbers(self, rows):
        known = {text: number for number, text in enumerate(self["vocabulary"])}
        return np.array([[known.get(text, 0) for text in row] for row in rows], np.int32)


@pytest.mark.parametrize("cell", ["lstm", "gru"])
def test_a_language_model_writes_the_same_text(cell, tmp_path):
    data = save(tmp_path / "data", sentences())
    gyre(
        *language(data, tmp_path / "m", "--layers", 2, "--size", 16, "--rate", 0.03, "--cell", cell)
    )
    net, state = Exported(tmp_path), {}

    def read(character, restart=False):
        outputs = net(character=net.numbers([character])[0, 0], restart=restart, **state)
        chances = outputs.pop("log_probabilities")
        state.update({name.removeprefix("next_"): x for name, x in outputs.items()})
        return net["vocabulary"][1 + chances[1:].argmax()]

    flags = ["--prompt", "猫", "--length", 30, "--temperature", 0]
    expected = gyre("generate", tmp_path / "m", *flags).stdout[:31]
    assert len(set(expected)) > 4
    for _ in range(2):
        read("\n", restart=True)
        text = "猫"
        while len(text) < 31:
            text += read(text[-1])
        assert text == expected


TEXTS = ['My DOG is "so" here;', "café", "well, brakes again"]


def chances_of_classes(folder):
    """For each text: the command's row, and the exported model's probability of each class."""
    net = Exported(folder)
    new = save(folder / "new", [["message text"], *([text] for text in TEXTS)])
    for text, row in zip(TEXTS, predictions(folder / "m", new), strict=True):
        logs = net(features=net.numbers(token_features(text)))["log_probabilities"]
        yield row, dict(zip(net["classes"], np.exp(logs), strict=True))


@pytest.mark.parametrize("network", [[], ["--cell", "lstm"]], ids=["blend", "rnn"])
def test_a_classifier_gives_the_same_probabilities(network, tmp_path):
    rows = [[text, 'p"e\\ts é' if topic == "pets" else topic] for text, topic in messages()]
    gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", *QUICK, *network))
    for row, chances in chances_of_classes(tmp_path):
        for which in ("", "second_"):
            chance = float(row[f"{which}probability"])
            assert chances[row[f"{which}label"]] == pytest.approx(chance, abs=1e-5)


def test_a_classifier_of_several_labels_gives_the_same_ones(tmp_path):
    rows = [[text, f"{topic},calm" if "so" in text else topic] for text, topic in messages(300)]
    gyre(*classify(save(tmp_path / "data", rows), tmp_path / "m", "--steps", 200))
    found = [
        (set(row["labels"].split(",")) - {""}, {name for name in chances if chances[name] > 0.5})
        for row, chances in chances_of_classes(tmp_path)
    ]
    assert found[0][0] == {"pets", "calm"}
    assert all(ours == theirs for ours, theirs in found)


def test_a_tagger_gives_the_same_probabilities(tmp_path):
    text = "\n\n".join("\n".join(map("\t".join, sentence)) for sentence in stories())
    data = save(tmp_path / "data", text)
    gyre("train", "tag", data, "--out", tmp_path / "m", "--size", 8, "--threads", 1, *QUICK)
    net = Exported(tmp_path)
    for words in (["Zoë", "van", "Dam", "naïve", "77", "Limassol", ","], ["Oslo", "met"]):
        chances = np.exp(net(features=net.numbers(map(word_features, words)))["log_probabilities"])
        expected = predictions(tmp_path / "m", save(tmp_path / "new", "\n".join(words)))
        assert [
            own[net["classes"].index(row["tag"])]
            for own, row in zip(chances, expected, strict=True)
        ] == pytest.approx([float(row["probability"]) for row in expected], abs=1e-5)


def window_of(net, rows):
    """The last rows' numbers, after NaN for those before the series began."""
    numbers = [[np.nan if cell == "" else cell for cell in row[1:3]] for row in rows]
    return np.array(([[np.nan] * 2] * net["window"] + numbers)[-net["window"] :], float)


def assert_same_forecast(outputs, rows):
    for name, x in outputs.items():
        expected = [float(row["sales" if name == "forecast" else name]) for row in rows]
        assert list(x) == pytest.approx(expected, rel=1e-5)


def test_a_recurrent_forecaster_gives_the_same_forecast(tmp_path):
    gyre(*recurrent(save(tmp_path / "data", sales()), tmp_path / "m", "--steps", 20))
    net = Exported(tmp_path)
    assert (net["columns"], net["horizon"]) == (["sales", "heat"], 3)
    assert net.about.description.startswith("Each run reads the `past`")
    assert "\n " not in net.about.description
    outputs = net(past=window_of(net, sales()[1:]))
    assert_same_forecast(outputs, predictions(tmp_path / "m", tmp_path / "data"))

    assert "missing" in refusal("export", tmp_path / "m", "--out", tmp_path / "missing" / "n.onnx")


@pytest.mark.parametrize("model", ["net", "smoother"])
def test_a_forecaster_of_two_series_with_a_gap_and_a_known_input(model, tmp_path):
    shops = {}
    for name, scale in (("north", 1), ("south", 0.1)):
        rows = [
            [day, round(scale * (level + 9 * heat), 2), heat, name]
            for day, level, heat in sales(63)[1:]
        ]
        for row in (rows[50], *rows[60:]):
            row[1] = ""
        shops[name] = rows
    data = save(tmp_path / "data", [["date", "sales", "heat", "shop"], *sum(shops.values(), [])])
    flags = ["--model", model, "--known", "heat", "--series", "shop", "--steps", 20]
    gyre(*forecast(data, tmp_path / "m", *flags))
    net, expected = Exported(tmp_path), predictions(tmp_path / "m", data)
    for name, rows in shops.items():
        inputs = {"past": window_of(net, rows[:60]), "known": [row[2:3] for row in rows[60:]]}
        if model == "smoother":
            inputs["series"] = net["vocabulary"].index(name)
        outputs = net(**inputs)
        assert outputs.keys() == {"forecast", "lower", "upper"}
        assert_same_forecast(outputs, [row for row in expected if row["shop"] == name])
