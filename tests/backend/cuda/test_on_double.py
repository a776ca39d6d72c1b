"""What only the double of the driver can show of the CUDA back end. See double.h."""

import ctypes
import gc
import os
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

import gyre as gy
import numpy as np
import pytest
from both_devices import Regression, X, assert_alike, normal


class Controls(ctypes.Structure):
    _fields_ = [
        *((name, ctypes.c_int64) for name in ("calls", "failing_call", "launches", "waits")),
        *((name, ctypes.c_int64) for name in ("compilations", "live", "most_bytes")),
        *((name, ctypes.c_int) for name in ("version", "dropped_barrier", "barriers")),
    ]


DOUBLE = Controls.in_dll(ctypes.CDLL("libcuda.so.1"), "cuda_double")
ctypes.CDLL("libnvrtc.so.13")  # before the package can find a real one


@pytest.fixture(autouse=True)
def reset_double():
    gc.collect()  # so that no earlier test holds any of the GPU's memory
    yield
    DOUBLE.failing_call = DOUBLE.most_bytes = DOUBLE.version = DOUBLE.dropped_barrier = 0


# ---- Programs


def test_the_heap_grows_until_a_long_loop_s_saved_values_fit():
    def shrink(x):
        return gy.while_loop(lambda y: y.max() > 0.5, lambda y: gy.sin(y) * 0.99, x).sum()

    launches = DOUBLE.launches
    assert_alike(lambda: [gy.function(gy.grad(shrink))(normal(40000) + 2)], 1e-4)
    assert DOUBLE.launches > launches + 1


@pytest.mark.parametrize("loops", [False, True])
def test_no_barrier_can_be_left_out(loops, monkeypatch):
    """But for the one before a loop, whose trips here begin with another."""

    def chain(x, w):
        def step(h, _):
            return (h @ w if loops else (h @ w)[::-1]).T[::-1], None

        h = gy.scan(step, x, np.arange(3))[0] if loops else step(step(step(x, 0)[0], 0)[0], 0)[0]
        return [h / gy.abs(h).sum(0)]

    given = normal(80, 80), normal(80, 80, seed=1) / 9

    def is_right(dropped):
        DOUBLE.dropped_barrier = dropped
        with gy.Context(device="cuda"):
            f = gy.function(chain)
            forwards = f(*given)[0].numpy().copy()
            with monkeypatch.context() as patch:
                patch.setenv("GYRE_DOUBLE_REVERSE", "1")
                backwards = -f(-given[0], given[1])[0].numpy()
        return np.allclose([forwards, backwards], expected, atol=1e-4)

    expected = gy.function(chain)(*given)[0].numpy()
    assert is_right(0) and DOUBLE.barriers >= 4
    assert [n for n in range(1, DOUBLE.barriers + 1) if is_right(n)] == [1] * loops


# ---- Failures


def test_an_endless_loop_can_be_cancelled():
    def spin(x):
        gy.check(gy.while_loop(lambda y: y > 0, lambda y: abs(y) + 1, abs(x[0, 0])) < 1)

    with gy.Context(device="cuda"):
        model = Regression(also=spin)
        launches = DOUBLE.launches

        def interrupt():
            while DOUBLE.launches == launches:
                time.sleep(0.01)
            model.trainer.cancel()

        threading.Thread(target=interrupt).start()
        with pytest.raises(gy.CancelledError):
            model.train(3)
        assert not model.w.numpy().any()


def test_a_lack_of_device_memory_is_a_status():
    with gy.Context(device="cuda"):
        f = gy.function(lambda n: gy.cumsum(gy.arange(n))[-1])
        DOUBLE.most_bytes = 1 << 22
        with pytest.raises(MemoryError, match="cuda:0"):
            f(np.int64(1 << 20))
        assert f(np.int64(5)) == 10


def test_a_trainer_goes_on_after_its_heap_could_not_grow():
    with gy.Context(device="cuda"):
        n = gy.Variable(np.int64(1 << 20), name="n")
        model = Regression(also=lambda x: gy.check(gy.cumsum(gy.arange(n))[-1] > 0))
        DOUBLE.most_bytes = 1 << 22
        with pytest.raises(MemoryError, match="cuda:0"):
            model.train(1)
        n.assign(5)
        model.train(1)
        assert gy.global_step().numpy() == 1


def test_variables_that_outgrow_the_gpu_keep_their_values():
    with gy.Context(device="cuda"):
        first, second = (gy.Variable(np.ones(3 << 19, np.float32), name=name) for name in "ab")
        DOUBLE.most_bytes = 10 << 20
        with pytest.raises(MemoryError, match="cuda:0"):
            gy.function(lambda: first.assign_add(second))()
        assert (first.numpy() == 1).all()


def test_any_call_of_the_driver_may_fail_and_nothing_leaks(monkeypatch, tmp_path):
    monkeypatch.setenv("GYRE_DOUBLE_CACHES", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def job():
        with gy.Context(seed=1, device="cuda"):
            Regression().train(2)

    gc.collect()
    live, failures = DOUBLE.live, 0
    while True:
        DOUBLE.failing_call = DOUBLE.calls + failures + 1
        try:
            job()
            break
        except gy.Error:
            failures += 1
        gc.collect()
        assert DOUBLE.live == live
    assert DOUBLE.calls < DOUBLE.failing_call and failures > 30


@pytest.mark.parametrize(("name", "expected"), [("cuda:2", "the number of GPUs is 2"), ("gpu", '"gpu"')])
def test_a_device_that_is_not_there_is_refused(name, expected):
    with pytest.raises(gy.InvalidError, match=expected):
        gy.Context(device=name)


def test_an_older_driver_is_not_given_the_newer_nvrtc():
    DOUBLE.version = 12040
    with pytest.raises(gy.Error, match="this driver needs NVRTC 12"):
        gy.Context(device="cuda")


def test_a_missing_library_is_an_error_and_no_fall_back(tmp_path):
    (tmp_path / "libcuda.so.1").write_text("no library")
    program = [sys.executable, "-c", "import gyre; gyre.Context(device='cuda')"]
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    done = subprocess.run(program, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode and "a GPU needs NVIDIA's driver" in done.stderr


# ---- Training


def test_a_thousand_steps_take_one_launch_and_no_wait():
    def job():
        model = Regression(also=lambda x: gy.metric_mean("size", abs(x)))
        model.train(1)
        before = DOUBLE.launches, DOUBLE.waits
        result = model.train(1000)
        counts.append((DOUBLE.launches - before[0], DOUBLE.waits - before[1]))
        return model.w.numpy(), result["size"], result["loss"]

    counts = []
    assert_alike(job, 1e-3)
    assert counts[0] == (1, 0)


def test_the_command_takes_a_device(tmp_path):
    (tmp_path / "text").write_text("the cat sat on the mat.\n" * 30)
    words = ["train", "text", tmp_path / "text", "--size", "8", "--window", "6", "--steps", "4"]

    def loss(device):
        flags = ["--batch", "4", "--device", device, "--out", tmp_path / device, "--quiet"]
        done = subprocess.check_output([os.environ["GYRE_COMMAND"], *words, *flags], text=True)
        return float(done.split("loss")[1].split()[0])

    assert loss("cuda") == pytest.approx(loss("cpu"), rel=1e-3)


# ---- The cache


def test_a_kernel_is_compiled_once_unless_its_entry_cannot_be_trusted(monkeypatch, tmp_path):
    monkeypatch.setenv("GYRE_DOUBLE_CACHES", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    folder = Path(tmp_path, "gyre/cuda")

    def compiles():
        before = DOUBLE.compilations
        with gy.Context(device="cuda"):
            assert gy.function(lambda x: x.sum())(np.ones(5, np.float32)) == 5
        return DOUBLE.compilations > before

    assert compiles() and not compiles()
    (entry,) = folder.iterdir()
    assert (folder.stat().st_mode | entry.stat().st_mode) & 0o077 == 0
    entry.write_bytes(entry.read_bytes()[:-9] + b"corrupted")
    old = folder / "old.kernel"
    with old.open("wb") as file:
        file.truncate(256 << 20)
    os.utime(old, (0, 0))
    assert compiles() and not compiles() and not old.exists()
    folder.chmod(0o777)
    assert compiles()


# ---- Replicas, processes and other libraries


@pytest.mark.filterwarnings("ignore:.*take turns")
def test_replicas_take_the_gpus_in_turn():
    devices = {}

    def note():
        devices[gy.replica().number] = gy.current_context().device

    with gy.Context(device="cuda:1", threads=3):
        gy.replicate(note, gy.RunConfig(num_shards=3))
    assert devices == {0: "cuda:1", 1: "cuda:0", 2: "cuda:1"}


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_refused():
    with gy.Context(device="cuda"):
        f = gy.function(lambda x: x + 1)
        assert f(X)[0, 0] == X[0, 0] + 1
        if not (child := os.fork()):
            try:
                f(X)
            except gy.InvalidError as error:
                os._exit(0 if "forked child" in str(error) else 1)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0


def test_a_copy_on_the_gpu_is_laid_out_as_dlpack_says():
    """NumPy is the judge. It is shown the copy as if that were the CPU's, and only reads its form."""
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )
    gc.collect()
    live = DOUBLE.live
    for array in X, X > 0, X[:0].astype(np.int64), np.array(7, np.uint8):
        capsule = gy.to_dlpack(array, 1).__dlpack__(stream=1, max_version=(1, 0))
        device = (ctypes.c_int32 * 2).from_address(pointer_of(capsule, b"dltensor") + 8)
        assert tuple(device) == (2, 1)
        device[:] = 1, 0
        seen = np.from_dlpack(types.SimpleNamespace(__dlpack__=lambda c=capsule, **_: c))
        assert (seen.shape, seen.dtype) == (array.shape, array.dtype)
        fetched, driver = np.empty_like(array), ctypes.CDLL("libcuda.so.1")
        to, source = (ctypes.c_void_p(a.ctypes.data) for a in (fetched, seen))
        driver.cuCtxPushCurrent_v2(to)
        driver.cuMemcpyDtoHAsync_v2(to, source, ctypes.c_size_t(array.nbytes), None)
        driver.cuCtxPopCurrent_v2(ctypes.byref(ctypes.c_void_p()))
        assert np.array_equal(fetched, array)
    del capsule, seen
    gy.constant(X).__dlpack__(dl_device=(2, 0))  # which nothing takes
    gc.collect()
    assert DOUBLE.live == live
