"""Flags and misuse, stopping and resuming, the folder, and what becomes of users' text."""

import fcntl
import json
import os
import pty
import shutil
import signal
import subprocess
import time
from html.parser import HTMLParser

import pytest
from running import (
    classify,
    command,
    description,
    forecast,
    gyre,
    language,
    messages,
    predictions,
    recurrent,
    refusal,
    results,
    sales,
    save,
    sentences,
)


def net(path, out, *flags):
    return forecast(path, out, "--model", "net", *flags)


CONTENT = {language: sentences(), classify: messages()} | dict.fromkeys([forecast, net, recurrent], sales())


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def history(folder):
    return {
        entry["step"]: entry["held_out"]["loss"]
        for entry in json.loads((folder / "history.json").read_text())
    }


@pytest.fixture
def table(tmp_path):
    return save(tmp_path / "data.csv", messages())


# ---- The command line


def test_help_and_version():
    assert gyre("--version").stdout.startswith("gyre 0.")
    assert "gyre train forecast shop.csv" in gyre("--help").stdout
    assert "Usage:" in refusal(status=2)
    text = gyre("train", "forecast", "--help").stdout
    assert "--horizon N" in text and "--prompt" not in text
    assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("trian", 'did you mean "train"?'),
        ("train clasify", 'did you mean "classify"?'),
        ("train text a --out m --epoch 3", 'did you mean "--epochs"?'),
        ("train text a --out m -size 3", 'did you mean "--size"?'),
        ("train text a --out m --horizon 3", '"--horizon" is not a flag of `gyre train text`'),
        ("train text a", "needs --out DIR"),
        ("train text a --out --json", "--out needs a value"),
        ("train text a b --out m", '"b" is one argument too many'),
        ("train text a --out m --size 0", "--size must be a whole number from 1 to 4096"),
        ("train text a --out m --steps=2.5", "--steps must be a whole number"),
        ("train text a --out m --rate nan", "--rate must be a number"),
        ("train text a --out m --cell rnn", "--cell must be one of lstm|gru"),
        ("train text a --out m --iterations-per-loop 5x", "such as 30s"),
        ("eval m", "Usage: gyre eval DIR FILE"),
    ],
)
def test_misuse(words, expected):
    assert expected in refusal(*words.split(), status=2)


def test_a_mistyped_column(table, tmp_path):
    message = refusal(*classify(table, tmp_path / "m", "--label", "topci"), status=2)
    assert 'data.csv, line 1: there is no column "topci"; did you mean "topic"?' in message


def test_progress_is_a_bar_only_on_a_terminal(table, tmp_path):
    plain = gyre(*classify(table, tmp_path / "a", "--steps", 4))
    assert all(word in plain.stderr for word in ("step 4/4", "left", "loss", "steps/s"))
    assert "\x1b" not in plain.stderr and plain.stdout.split()[:2] == ["step", "4"]
    assert gyre(*classify(table, tmp_path / "b", "--steps", 4, "--quiet")).stderr == ""

    screen, terminal = pty.openpty()
    subprocess.run(
        command(*classify(table, tmp_path / "c", "--steps", 4)), stderr=terminal, check=True
    )
    shown = b""
    while b"report.html" not in shown:
        shown += os.read(screen, 4096)
    assert b"\r[================] step 4/4" in shown


def test_output_that_cannot_be_written_is_an_error():
    with open("/dev/full", "w") as full:
        assert subprocess.run(command("--help"), stdout=full, check=False).returncode == 1


# ---- Training


@pytest.mark.parametrize("train", CONTENT)
def test_the_loop_changes_only_the_speed(train, tmp_path):
    path = save(tmp_path / "data", CONTENT[train])

    def run(name, *flags):
        return results(*train(path, tmp_path / name, "--steps", 9, *flags))

    usual = run("usual")
    assert usual["step"] == 9
    assert run("host", "--loop", "host", "--iterations-per-loop", 2) == usual
    assert weights(tmp_path / "host") == weights(tmp_path / "usual")
    assert run("eager", "--loop", "eager") == pytest.approx(usual, rel=1e-3)
    assert run("threads", "--threads", 2) == pytest.approx(usual, rel=1e-3)
    assert (run("seed", "--seed", 1) == usual) == (train is forecast)  # A smoother draws nothing.


@pytest.mark.parametrize(
    ("train", "how"),
    [
        (language, signal.SIGINT),
        (classify, signal.SIGINT),
        (recurrent, signal.SIGTERM),
        (net, signal.SIGTERM),
        (classify, signal.SIGKILL),
    ],
)
def test_an_interrupted_run_ends_as_an_unbroken_one(train, how, tmp_path):
    path, flags = save(tmp_path / "data", CONTENT[train]), ["--steps", 300, "--patience", 0]
    whole = results(*train(path, tmp_path / "whole", *flags))
    again = train(path, tmp_path / "broken", *flags)

    # The run waits at a line of progress whenever the pipe is full, so it cannot end too soon.
    reader, writer = os.pipe()
    room = fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    os.write(writer, b" " * (room - 700))
    with subprocess.Popen(command(*again), stderr=writer) as process, open(reader) as progress:
        os.close(writer)
        while not (tmp_path / "broken/history.json").exists() and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(how)
        said = progress.read()
    if how != signal.SIGKILL:
        assert process.returncode == 128 + how and "the same command resumes" in said
    assert results("eval", tmp_path / "broken", path)["step"] < 300

    done = gyre(*again, "--json")
    assert "restored" in done.stderr and json.loads(done.stdout) == whole
    assert weights(tmp_path / "broken") == weights(tmp_path / "whole")
    assert history(tmp_path / "broken") == history(tmp_path / "whole")


def test_changes_are_named_and_not_mixed_in(table, tmp_path):
    folder = tmp_path / "m"
    first = results(*classify(table, folder, "--steps", 4))
    before = weights(folder), description(folder)
    message = refusal(*classify(table, folder, "--steps", 4, "--size", 9, "--balance"), status=2)
    assert "--size was 8, and is now 9" in message and "--balance was not given" in message
    other = save(tmp_path / "other.csv", messages(seed=1))
    assert "the data was data.csv" in refusal(*classify(other, folder, "--steps", 4), status=2)
    assert "the task was classify" in refusal(*language(table, folder), status=2)
    assert (weights(folder), description(folder)) == before

    assert results(*classify(table, folder, "--steps", 4, "--label", "TOPIC")) == first
    longer = gyre(*classify(table, folder, "--steps", 7, "--json"))
    assert "--steps was 4, and is now 7" in longer.stderr and json.loads(longer.stdout)["step"] == 7


def test_an_epoch_is_a_pass(tmp_path):
    path = save(tmp_path / "data", sales())
    outcome = results(*recurrent(path, tmp_path / "m", "--epochs", 3, "--batch", 10, "--window", 4))
    assert description(tmp_path / "m")["data"]["training"] == 90 and outcome["step"] == 27


def test_overfitting_stops_early_and_keeps_the_best(tmp_path):
    rows = messages(150)
    noise = [rows[0], *([row[0], "ab"[len(row[0]) % 2]] for row in rows[1:])]
    outcome = results(
        *classify(
            save(tmp_path / "data", noise),
            tmp_path / "m",
            "--rate",
            0.05,
            "--dropout",
            0,
            "--patience",
            3,
            "--cell",
            "lstm",
        )
    )
    losses = history(tmp_path / "m")
    assert outcome["best_step"] == min(losses, key=losses.get) == list(losses)[-4]
    assert outcome["step"] < 400 and outcome["loss"] == pytest.approx(
        min(losses.values()), rel=1e-5
    )


def test_events_hold_the_curves(table, tmp_path):
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    gyre(*classify(table, tmp_path / "m", "--steps", 20))
    (path,) = (tmp_path / "m/events").iterdir()
    events = LegacyEventFileLoader(str(path)).Load()
    recorded = {
        e.step: v.simple_value for e in events for v in e.summary.value if v.tag == "eval/loss"
    }
    assert recorded == pytest.approx(history(tmp_path / "m"))


# ---- The folder


def test_two_files_are_the_whole_model(table, tmp_path):
    folder, copy = tmp_path / "deep/er/m", tmp_path / "copy"
    gyre(*classify(table, folder, "--steps", 2, "--cell", "lstm"))
    copy.mkdir()
    for name in "model.json", "weights.safetensors":
        shutil.copy(folder / name, copy)
    assert predictions(copy, table) == predictions(folder, table)
    facts = results("inspect", copy)
    assert facts["classes"] == ["cars", "food", "pets"]
    assert facts["parameters"] == 8 * (facts["vocabulary"] + 1) + 2 * 17 * 32 + 17 * 3
    assert "use `gyre predict`" in refusal("generate", copy, status=2)

    assert "--target does not apply" in refusal("eval", copy, table, "--target", "x", status=2)
    assert "no checkpoints" in refusal(*classify(table, copy, "--steps", 2), status=2)

    original = description(folder)
    for change, expected in [
        ({"format": 2}, "use a newer one"),
        ({"task": "paint"}, '"paint" is unknown'),
        ({"classes": ["cars", "cars"]}, "is damaged"),
        ({"options": original["options"] | {"layers": 99}}, '"layers" must be'),
        ({"options": original["options"] | {"layers": 2}}, "does not belong"),
    ]:
        save(copy / "model.json", json.dumps(original | change))
        assert expected in refusal("eval", copy, table)
    save(folder / "weights.safetensors", weights(folder)[:-1] + b"?")
    assert "weights.safetensors" in refusal("eval", folder, table)
    assert "is not a model folder" in refusal("inspect", tmp_path)


def test_a_report_survives_any_numbers_in_the_folder(table, tmp_path):
    folder = tmp_path / "m"
    gyre(*classify(table, folder, "--steps", 2))
    edited = description(folder)
    edited["data"]["training"] = None
    save(folder / "model.json", json.dumps(edited))
    entries = json.loads((folder / "history.json").read_text())
    entries[0]["training"]["loss"] = -1.79e308
    save(folder / "history.json", json.dumps(entries))
    gyre(*classify(table, folder, "--steps", 4), timeout=60)
    page = (folder / "report.html").read_text()
    assert "learned from 81 " in page and "nan" not in page


@pytest.mark.parametrize("removed", [["checkpoints/best*"], ["checkpoints/*", "history.json"]])
def test_a_model_outlives_its_checkpoints(removed, table, tmp_path):
    folder = tmp_path / "m"
    gyre(*classify(table, folder, "--steps", 4))
    before = weights(folder)
    for path in [path for pattern in removed for path in folder.glob(pattern)]:
        path.unlink()
    assert "no checkpoints" in refusal(*classify(table, folder, "--steps", 1), status=2)
    assert weights(folder) == before


def test_other_files_are_not_overwritten(table, tmp_path):
    mine = save(tmp_path / "report.html", "mine")
    assert "would be overwritten" in refusal(*classify(table, tmp_path), status=2)
    assert mine.read_text() == "mine"


# ---- Users' text

MARKUP = '<script>x</script>"&\x1b[2J'
SHOWN = MARKUP.replace("\x1b", "␛")


class Page(HTMLParser):
    def __init__(self, folder):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed((folder / "report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert tag not in ("script", "link") and not {"src", "href"} & set(dict(attributes))

    def handle_data(self, data):
        self.text += data


def test_labels_and_texts_stay_text(tmp_path):
    labels = {"food": MARKUP, "pets": "=1+1", "cars": "-1"}
    rows = [messages()[0], *([f"@{text}", labels[topic]] for text, topic in messages()[1:])]
    path, folder = save(tmp_path / "<script>\x1b.csv", rows), tmp_path / "m"
    said = gyre(*classify(path, folder, "--steps", 60, "--rate", 0.05)).stderr
    said += gyre("inspect", folder).stdout + refusal(
        "eval", folder, path, "--text", MARKUP, status=2
    )
    assert "\x1b" not in said and SHOWN in said
    page = Page(folder)
    assert SHOWN in page.text and "recall" in page.text and page.tags.count("svg") == 2
    answers = predictions(folder, path)
    assert {answer["label"] for answer in answers} == {SHOWN, "'=1+1", "-1"}
    assert all(answer["text"].startswith("'@") for answer in answers)

    inner = {"a;+f(1)": "a;'+f(1)", "a; =1": "a;' =1", "a\n-f(1)": "a\n'-f(1)", "a;-1;b": "a;-1;b"}
    answers = predictions(folder, save(path, [["message text"], *([text] for text in inner)]))
    assert [answer["text"] for answer in answers] == list(inner.values())


@pytest.mark.parametrize(("train", "charts"), [(forecast, 3), (recurrent, 2)])
def test_columns_stay_text(train, charts, tmp_path):
    path = save(tmp_path / "data", [["date", f"={MARKUP}", "heat"], *sales()[1:]])
    gyre(*train(path, tmp_path / "f", "--steps", 2, "--target", f"={MARKUP}"))
    page = Page(tmp_path / "f")
    assert SHOWN in page.text and "2024-04-" in page.text and page.tags.count("svg") == charts
    assert list(predictions(tmp_path / "f", path)[0])[:3] == ["date", "ahead", f"'={SHOWN}"]


def test_names_of_series_stay_text(tmp_path):
    rows = [[f"@{MARKUP}", *sales()[0]], *([f"={MARKUP}", *row] for row in sales()[1:])]
    gyre(*forecast(save(tmp_path / "data", rows), tmp_path / "f", "--series", 1))
    assert f"={SHOWN}" in Page(tmp_path / "f").text
    assert predictions(tmp_path / "f", tmp_path / "data")[0][f"'@{SHOWN}"] == f"'={SHOWN}"


def test_samples_stay_text(tmp_path):
    path = tmp_path / "data"
    gyre(*language(save(path, f"{MARKUP}\n" * 60), tmp_path / "t", "--steps", 150, "--rate", 0.05))
    assert SHOWN in Page(tmp_path / "t").text
    assert SHOWN in gyre("generate", tmp_path / "t").stdout


def test_training_further_keeps_the_modes_and_links_of_the_files(table, tmp_path):
    out = tmp_path / "model"
    gyre(*classify(table, out, "--steps", 10))
    names = ["model.json", "history.json", "report.html", "weights.safetensors"]
    for name in names:
        (out / name).rename(tmp_path / name).chmod(0o600)
        (out / name).symlink_to(f"../{name}")
    gyre(*classify(table, out, "--steps", 20))
    assert max(history(tmp_path)) == 20
    for name in names:
        assert (out / name).is_symlink() and (out / name).stat().st_mode & 0o777 == 0o600
