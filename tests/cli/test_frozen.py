"""The first release's model folders open whole, give the same results, and resume.

Run as a program, with a new folder's name, this makes there what tests/frozen/models holds. That is
for adding a later format beside this one.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from running import gyre, messages, predictions, refusal, results, sales, save, sentences

FROZEN = Path(__file__).resolve().parent.parent / "frozen"
MODELS = FROZEN / "models"
SAVED = 150  # steps
TASKS = {
    "text": ("text.txt", "--window 8 --cell gru --layers 2 --encoding utf-8"),
    "classify": ("classify.csv", "--text 'message text' --label topic --balance"),
    "forecast": ("forecast.csv", "--target sales --horizon 2 --window 7 --cell norm-lstm"),
}


def training(task, data, out, steps):
    file, flags = TASKS[task]
    common = ["--size", 3, "--batch", 4, "--rate", 0.05, "--patience", 0, "--threads", 1]
    return [
        "train",
        task,
        data / file,
        "--out",
        out,
        "--steps",
        steps,
        *common,
        *shlex.split(flags),
    ]


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def behaviour(task, models, copy):
    """What each command makes of a model, and of training a copy of it further."""
    model, file = shutil.copytree(models / task, copy), models / TASKS[task][0]
    found = {"inspect": results("inspect", model), "eval": results("eval", model, file)}
    if task == "text":
        words = ["--prompt", "the c", "--temperature", 0, "--length", 12]
        found["generate"] = gyre("generate", model, *words).stdout
    else:
        rows = predictions(model, file)[:4]
        found["predict"] = [{k: number_or_text(v) for k, v in row.items()} for row in rows]
    found["resumed"] = results(*training(task, models, model, steps=SAVED + 15))
    latest = json.loads((model / "history.json").read_text("utf-8"))[-1]
    return found | {"latest": latest["held_out"]}


def assert_holds(found, recorded, path):
    """Results may gain keys. Floats differ a little between instruction sets."""
    if isinstance(recorded, dict):
        for key in recorded:
            assert_holds(found[key], recorded[key], f"{path}/{key}")
    elif isinstance(recorded, list):
        for item, expected in zip(found, recorded, strict=True):
            assert_holds(item, expected, path)
    elif isinstance(recorded, float):
        assert found == pytest.approx(recorded, rel=1e-4, abs=1e-5), path
    else:
        assert found == recorded, path


@pytest.mark.parametrize("task", TASKS)
def test_a_model_of_format_1_behaves_and_resumes_as_recorded(task, tmp_path):
    recorded = json.loads((MODELS / "expected.json").read_text("utf-8"))[task]
    assert recorded["inspect"]["format"] == 1
    assert_holds(behaviour(task, MODELS, tmp_path / "model"), recorded, task)


@pytest.mark.parametrize(
    "name", ["model.json", "weights.safetensors", "checkpoints/ckpt-999.safetensors"]
)
def test_a_later_format_is_refused_and_left_alone(name, tmp_path):
    model = shutil.copytree(MODELS / "text", tmp_path / "model")
    if name == "model.json":
        later = (model / name).read_bytes().replace(b'"format":\t1', b'"format":\t2')
    else:
        later = (FROZEN / "format-2.safetensors").read_bytes()
    save(model / name, later)
    if "checkpoints" in name:
        message = refusal(*training("text", MODELS, model, steps=SAVED + 15))
    else:
        message = refusal("eval", model, MODELS / "text.txt")
    assert f"{name}: has format 2" in message and "newer" in message
    assert (model / name).read_bytes() == later


def record(models):
    models.mkdir()
    for task, content in zip(TASKS, [sentences(40), messages(24), sales(50)], strict=True):
        save(models / TASKS[task][0], content)
        gyre(*training(task, models, models / task, steps=SAVED))
        # Nothing reads these.
        shutil.rmtree(models / task / "events")
        (models / task / "report.html").unlink()
        for path in (models / task / "checkpoints").iterdir():
            if path.stem not in ("best", f"ckpt-{SAVED}"):
                path.unlink()
    expected = {}
    for task in TASKS:
        expected[task] = behaviour(task, models, models / "copy")
        shutil.rmtree(models / "copy")
    save(models / "expected.json", json.dumps(expected, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]))
