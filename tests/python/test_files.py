"""Files keep their modes and links, may change once they are read, and have any name."""

import multiprocessing
import os
import signal
import stat
import subprocess
import sys

import gyre as gy
import numpy as np
import pytest


def write_checkpoint(path):
    gy.global_step().assign_add(1)
    gy.Checkpoint().write(path)


def write_best(path):
    best = gy.Best("loss", lower_is_better=True, file=path)
    assert best.commit({"loss": (best.value or 0) - 1.0})


def write_export(path):
    if not path.exists():
        path.write_text("/* Exported by Gyre")
    scale = len(path.read_bytes())
    gy.function(lambda x: x * scale).export(path.with_suffix(""), np.ones(2, np.float32))


@pytest.mark.parametrize("write", [write_checkpoint, write_best, write_export])
def test_a_replaced_file_keeps_its_mode_and_its_links(tmp_path, write):
    (tmp_path / "store").mkdir()
    link, file = tmp_path / "saved.c", tmp_path / "store" / "real"
    link.symlink_to("store/middle")
    (tmp_path / "store" / "middle").symlink_to(file)
    write(link)
    first = file.read_bytes()
    file.chmod(0o640)
    write(link)
    assert link.is_symlink() and file.read_bytes() != first
    assert stat.S_IMODE(file.stat().st_mode) == 0o640
    assert sorted(os.listdir(file.parent)) == ["middle", "real"]


def test_a_link_to_itself_is_an_error(tmp_path):
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(gy.FileError, match="symbolic links"):
        write_checkpoint(tmp_path / "loop")


def test_a_file_may_be_emptied_once_it_is_read(tmp_path):
    large = np.arange(2**20, dtype=np.float32).reshape(1024, -1)
    w = gy.Variable(large, name="w")
    gy.Checkpoint().write(tmp_path / "saved")
    np.save(tmp_path / "rows.npy", large)
    saved, rows = gy.Checkpoint.read(tmp_path / "saved"), gy.Dataset.from_file(tmp_path / "rows.npy")
    for file in tmp_path.iterdir():
        file.write_bytes(b"")
    w.assign(0 * large)
    saved.restore()
    np.testing.assert_array_equal(w, large)
    np.testing.assert_array_equal([*rows], large)


def controller(folder):
    return gy.Controller(gy.Trainer(lambda: 1.0), iterations_per_loop=1, checkpoint_dir=folder)


def test_a_forked_child_neither_keeps_nor_drops_the_lock(tmp_path):
    forking = multiprocessing.get_context("fork")
    with controller(tmp_path) as first:
        pool = forking.Pool(1)
        closer = forking.Process(target=first.close)
        closer.start()
        closer.join()
        with pytest.raises(gy.FileError, match="another trainer"):
            controller(tmp_path)
    with pool:
        controller(tmp_path).close()


ORPHANING = """
import os, signal, sys, gyre as gy
held = gy.Controller(gy.Trainer(lambda: 1.0), iterations_per_loop=1, checkpoint_dir=sys.argv[1])
if os.fork():
    os.kill(os.getpid(), signal.SIGKILL)
os.read(0, 1)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a fork copies all that is open")
def test_the_workers_of_a_killed_trainer_do_not_keep_its_folder(tmp_path):
    with subprocess.Popen([sys.executable, "-c", ORPHANING, tmp_path], stdin=subprocess.PIPE) as job:
        assert job.wait() == -signal.SIGKILL
        controller(tmp_path).close()


@pytest.mark.parametrize("spelling", ["bytes", "latin-1"])
def test_paths_are_encoded_as_python_encodes_them(tmp_path, monkeypatch, spelling):
    folder = os.fsencode(tmp_path) + b"/caf\xe9"
    os.mkdir(folder)
    np.save(os.fsdecode(folder + b"/rows.npy"), np.arange(3))
    if spelling == "latin-1":
        monkeypatch.setattr(os, "fsencode", lambda path: os.fspath(path).encode("latin-1"))

    def at(name):
        path = folder + b"/" + name
        return path if spelling == "bytes" else path.decode("latin-1")

    write_checkpoint(at(b"one"))
    gy.Checkpoint.read(at(b"one")).write_numbered(at(b"many"))
    write_best(at(b"best"))
    gy.SummaryWriter(at(b"events"))
    gy.function(gy.tanh).export(at(b"net"), np.ones(2, np.float32))
    assert len(gy.read_arrays(at(b"rows.npy"))) == len([*gy.Dataset.from_file(at(b"rows.npy"))]) == 3
    folders = {name: at(name.encode()) for name in ("checkpoint_dir", "summary_dir")}
    gy.Controller(gy.Trainer(lambda: 1.0), iterations_per_loop=1, **folders).close()
    assert len(os.listdir(folder)) == 9 and len(os.listdir(tmp_path)) == 1
