"""What each task learns and reports, against NumPy and against data whose answer is known."""

import numpy as np
import pytest
from running import (
    classify,
    description,
    forecast,
    gyre,
    language,
    messages,
    predictions,
    recurrent,
    results,
    sales,
    save,
    sentences,
)
from safetensors.numpy import load_file

# ---- Text


@pytest.fixture(scope="module")
def writer(tmp_path_factory):
    folder = tmp_path_factory.mktemp("writer")
    outcome = results(
        *language(save(folder / "data", sentences()), folder / "m", "--size", 24, "--rate", 0.03)
    )
    return folder / "m", outcome


class Lstm:
    """The language model again, from the files in its folder."""

    def __init__(self, folder):
        self.weights = load_file(folder / "weights.safetensors")
        self.alphabet = [None, *description(folder)["vocabulary"]]
        self.h = self.c = np.zeros(description(folder)["options"]["size"])

    def read(self, character):
        w = {name.removeprefix("model/"): value for name, value in self.weights.items()}
        x = w["embedding/table"][self.alphabet.index(character)]
        z = x @ w["rnn/0/kernel"] + self.h @ w["rnn/0/recurrent_kernel"] + w["rnn/0/bias"]
        i, f, _, o = np.split(1 / (1 + np.exp(-z)), 4)
        self.c = f * self.c + i * np.tanh(np.split(z, 4)[2])
        self.h = o * np.tanh(self.c)
        logits = self.h @ w["output/kernel"] + w["output/bias"]
        return logits - np.log(np.exp(logits).sum())


def test_the_loss_is_that_of_the_last_tenth(writer, tmp_path):
    folder, outcome = writer
    text, lstm = sentences(), Lstm(folder)
    count = outcome["examples"]
    assert abs(count - len(text) / 10) <= 0.5
    pairs = zip(text[-count - 1 :], text[-count:])
    nats = [-lstm.read(before)[lstm.alphabet.index(after)] for before, after in pairs]
    assert outcome["loss"] == pytest.approx(np.mean(nats), rel=1e-4)
    entropy = np.log(6) * 300 / len(text)
    assert 0.7 * entropy < outcome["loss"] < 1.5 * entropy


def test_eval_counts_every_character_once_across_lanes(writer, tmp_path):
    text = "the cat sat.\n" * 13
    short = results("eval", writer[0], save(tmp_path / "a", text * 4))
    long = results("eval", writer[0], save(tmp_path / "b", text * 39))
    assert long["examples"] == len(text) * 39
    assert long["loss"] == pytest.approx(short["loss"], rel=0.05)
    assert 'line 2: "Z" is not in' in gyre("eval", writer[0], save(tmp_path / "c", "a\nZ")).stderr


def test_generation_at_temperature_zero_takes_the_likeliest(writer):
    lstm, text = Lstm(writer[0]), "a naï"
    for character in "\n" + text[:-1]:
        lstm.read(character)
    for _ in range(30):
        text += lstm.alphabet[1 + lstm.read(text[-1])[1:].argmax()]
    done = gyre("generate", writer[0], "--prompt", "a naï", "--length", 30, "--temperature", 0)
    assert done.stdout == text.removesuffix("\n") + "\n"


def test_generation_obeys_its_flags(writer):
    def generate(*flags):
        return gyre("generate", writer[0], *flags).stdout

    sample = generate("--length", 400, "--seed", 1)
    assert len(sample) in (400, 401)
    assert (
        sample == generate("--length", 400, "--seed", 1) != generate("--length", 400, "--seed", 2)
    )
    assert (
        generate("--seed", 1, "--stop", "dog ran")
        == sample[: sample.index("dog ran")] + "dog ran\n"
    )
    assert generate("--length", 400, "--seed", 1, "--stop", "Z") == sample
    assert generate("--length", 0, "--prompt", "the") == "the\n"
    known = set(sentences().splitlines())
    assert set(generate("--temperature", 0.3).splitlines()[:-1]) <= known
    assert not set(generate("--temperature", 9).splitlines()[:-1]) <= known


@pytest.mark.parametrize("cell", ["lstm", "gru", "simple", "norm-lstm"])
def test_every_cell_stacks_in_every_task(cell, tmp_path):
    flags = ["--cell", cell, "--layers", 2, "--steps", 2]
    for train, content in (
        (language, sentences(30)),
        (classify, messages(30)),
        (forecast, sales(40)),
    ):
        folder, path = tmp_path / train.__name__, save(tmp_path / "data", content)
        gyre(*train(path, folder, *flags))
        assert 0 < results("eval", folder, path)["loss"] < 10
    gates = {"gru": 3, "simple": 1}.get(cell, 4)
    assert results("inspect", tmp_path / "language")["weights"]["model/rnn/1/kernel"] == [
        8,
        8 * gates,
    ]
    assert len(gyre("generate", tmp_path / "language", "--length", 9).stdout) in (9, 10)


# ---- The forecaster that --cell chooses


def test_errors_are_in_the_units_of_the_data(tmp_path):
    rows, folder = sales(200), tmp_path / "m"
    truth = np.array([row[1] for row in rows[1:]])
    outcome = results(*recurrent(save(tmp_path / "data", rows), folder, "--rate", 0.01))
    repeats = np.array([truth[t : t + 3] - truth[t - 1] for t in range(160, 198)])
    assert outcome["examples"] == len(repeats)
    assert outcome["baseline_mse"] == pytest.approx((repeats**2).mean())
    assert outcome["baseline_mae"] == pytest.approx(abs(repeats).mean())
    assert outcome["mse"] < outcome["baseline_mse"] / 100

    guess = np.array(
        [float(row["sales"]) for row in predictions(folder, save(tmp_path / "past", rows[:-3]))]
    )
    single = results("eval", folder, save(tmp_path / "end", rows[:1] + rows[-35:]))
    assert single["examples"] == 1
    assert single["mse"] == pytest.approx(((guess - truth[-3:]) ** 2).mean(), rel=1e-2)

    waiting = rows[:-3] + [[row[0], "", row[2]] for row in rows[-3:]]
    assert predictions(folder, save(tmp_path / "waiting", waiting)) == predictions(
        folder, tmp_path / "past"
    )
    high = [rows[0], *([day, value + 1e12, heat] for day, value, heat in rows[1:-3])]
    lifted = [
        float(row["sales"]) - 1e12 for row in predictions(folder, save(tmp_path / "high", high))
    ]
    assert lifted == pytest.approx(guess, abs=0.1)


def test_nothing_is_learned_from_the_held_out_rows(tmp_path):
    rows = sales(100)
    altered = rows[:81] + [[day, 9 * value, -heat] for day, value, heat in rows[81:]]
    for name, content in ("a", rows), ("b", altered):
        gyre(*recurrent(save(tmp_path / "data", content), tmp_path / name, "--steps", 6))
    assert description(tmp_path / "a")["scales"] == description(tmp_path / "b")["scales"]
    a, b = (load_file(tmp_path / name / "checkpoints/ckpt-6.safetensors") for name in "ab")
    assert a["model/linear/kernel"].any()
    assert all(np.array_equal(a[name], b[name]) for name in a)


def test_another_column_helps_where_it_leads_the_target(tmp_path):
    noise = np.random.default_rng(0).normal(size=401).round(3)
    path = save(tmp_path / "data", [["sales", "orders"], *zip(noise, noise[1:])])
    flags = ["--horizon", 1, "--window", 4, "--rate", 0.03, "--steps", 200, "--dropout", 0]
    both = results(*recurrent(path, tmp_path / "a", *flags))
    alone = results(*recurrent(path, tmp_path / "b", *flags, "--inputs", ""))
    assert both["mse"] < 0.1 and alone["mse"] > 0.7
