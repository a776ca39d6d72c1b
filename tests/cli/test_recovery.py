"""A run that never began, or a lost history, does not block a folder or cost it its weights."""

import json
import signal
import subprocess
import time

import pytest
from running import command, description, gyre, language, refusal, results, save, sentences


@pytest.fixture
def text(tmp_path):
    return save(tmp_path / "text", sentences())


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def waiting(text, folder):
    """A run that has taken its folder, and waits for its first batch."""
    process = subprocess.Popen(
        command(*language(text, folder, "--input-delay", 600)), stderr=subprocess.DEVNULL
    )
    while not list(folder.glob("events/*")) and process.poll() is None:
        time.sleep(0.002)
    return process


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
@pytest.mark.parametrize("flags", [[], ["--size", 5, "--seed", 3]])
def test_a_run_that_never_began_gives_way(how, flags, text, tmp_path):
    with waiting(text, tmp_path / "m") as process:
        time.sleep(0.05)
        process.send_signal(how)
    for name in "m", "fresh":
        gyre(*language(text, tmp_path / name, "--steps", 3, *flags))
    assert weights(tmp_path / "m") == weights(tmp_path / "fresh")


def test_a_run_that_is_about_to_begin_keeps_its_folder(text, tmp_path):
    with waiting(text, tmp_path / "m") as process:
        try:
            assert "another trainer" in refusal(*language(text, tmp_path / "m", "--size", 5))
        finally:
            process.kill()
    assert description(tmp_path / "m")["options"]["size"] == 8


def test_the_description_of_weights_that_were_moved_away_is_kept(text, tmp_path):
    gyre(*language(text, tmp_path / "m", "--steps", 2))
    for path in list((tmp_path / "m").rglob("*.safetensors")):
        path.unlink()
    assert "a different run" in refusal(*language(text, tmp_path / "m", "--size", 5), status=2)


@pytest.mark.parametrize("history", [None, "", '[{"step": 2, "hel', '{"a": 1}', "[]", b"\0\xff"])
def test_a_history_is_not_needed(history, text, tmp_path):
    folder, flags = tmp_path / "m", ["--rate", 3, "--patience", 0]
    first = results(*language(text, folder, "--steps", 20, *flags))
    before = weights(folder)
    (folder / "history.json").unlink()
    if history is not None:
        save(folder / "history.json", history)
    assert results("inspect", folder)["step"] == first["best_step"]
    assert results(*language(text, folder, "--steps", 20, *flags)) == first
    assert weights(folder) == before
    (entry,) = json.loads((folder / "history.json").read_text())
    assert entry["step"] == first["best_step"]
    assert entry["held_out"]["loss"] == pytest.approx(first["loss"], rel=1e-5)
    further = results(*language(text, folder, "--steps", 30, *flags))
    assert further["step"] == 30 and further["loss"] <= first["loss"]


def test_later_checkpoints_do_not_replace_the_best_weights(text, tmp_path):
    folder = tmp_path / "m"
    gyre(*language(text, folder, "--steps", 20))
    before = weights(folder)
    for name in "history.json", "checkpoints/best.safetensors":
        (folder / name).unlink()
    assert "no checkpoints" in refusal(*language(text, folder, "--steps", 30), status=2)
    assert weights(folder) == before
