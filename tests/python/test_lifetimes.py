"""Ctrl-C, the GIL, threads, garbage collection and the interpreter's exit."""

import gc
import itertools
import os
import random
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import gyre as gy
import numpy as np
import pytest


def endless():
    return gy.while_loop(lambda x: x >= 0, lambda x: (x + 1) % 7, 0)


def meanwhile(ready, action):
    """Has another thread act once the condition holds, which needs the GIL to be free."""

    def wait():
        while not ready():
            time.sleep(0.001)
        time.sleep(0.02)
        action()

    thread = threading.Thread(target=wait, daemon=True)
    thread.start()
    return thread


def ctrl_c():
    os.kill(os.getpid(), signal.SIGINT)


@pytest.fixture(autouse=True)
def pythons_handler():
    """A job in the background inherits SIGINT as ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.parametrize("eager", [False, True])
def test_ctrl_c_stops_a_function_and_leaves_it_usable(eager):
    v, started = gy.Variable(0), []

    @gy.function(eager=eager)
    def f(spin):
        started.append(v.assign_add(1))
        return gy.cond(spin, endless, lambda: 0)

    f(False)
    with pytest.raises(KeyboardInterrupt):
        meanwhile(lambda: True, ctrl_c)
        f(True)
    f(False)
    assert v.item() == 2
    with pytest.raises(KeyboardInterrupt):
        ctrl_c()
        time.sleep(10)


def counting_trainer():
    v = gy.Variable(0, name="v")
    return gy.Trainer(lambda: v.assign_add(1)), v


def test_ctrl_c_stops_a_controller_at_a_whole_step_and_saves_it(tmp_path):
    trainer, v = counting_trainer()
    controller = gy.Controller(trainer, iterations_per_loop=10**15, checkpoint_dir=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        meanwhile(v.item, ctrl_c)
        controller.train(10**15)
    steps = gy.global_step().item()
    (saved,) = tmp_path.glob("*.safetensors")
    assert gy.Checkpoint.read(saved).tensors()["v"] == v.item() == steps
    assert controller.train(steps + 1)["loss"] == steps + 1


def test_ctrl_c_in_a_callback_leaves_no_cancel_behind():
    interrupts = [ctrl_c]
    trainer = gy.Trainer(lambda: 1, end=lambda x: interrupts and interrupts.pop()() or x)
    with pytest.raises(KeyboardInterrupt):
        trainer.train(1)
    assert trainer.train(1) == {"loss": 1}


def test_ctrl_c_stops_fit():
    model = gy.Model(lambda x: gy.dense(x, "d", 1))
    model.add_loss(gy.squared_error)
    with pytest.raises(KeyboardInterrupt):
        meanwhile(gy.global_step().item, ctrl_c)
        model.fit(gy.SGD(0.1), np.ones((4, 1)), np.ones(4), batch_size=2, epochs=None)
    assert model.evaluate(np.ones((4, 1)), np.ones(4), batch_size=2)["loss"] < 10


def test_a_handler_of_ones_own_runs_and_the_run_is_cancelled():
    seen = []
    signal.signal(signal.SIGINT, lambda *_: seen.append(1))
    trainer, v = counting_trainer()
    with pytest.raises(gy.CancelledError):
        meanwhile(v.item, ctrl_c)
        trainer.train(10**15)
    assert seen == [1]


def test_another_thread_can_cancel_a_trainer_but_not_use_it():
    trainer, v = counting_trainer()
    refusals = []

    def interfere():
        try:
            trainer.train(1)
        except gy.InvalidError as error:
            refusals.append(str(error))
        trainer.cancel()

    with pytest.raises(gy.CancelledError):
        meanwhile(v.item, interfere)
        trainer.train(10**15)
    assert refusals == ["the trainer is in use on another thread"]


# ---- Garbage


def everything(folder):
    """Objects of all kinds from one context, each with a use that needs those it was made from."""
    with gy.Context(seed=0, threads=2) as context:
        v, sgd = gy.Variable(np.ones(2)), gy.SGD(0.1, schedule=lambda step: 1)
        rows = gy.Dataset.from_arrays(np.ones((50_000, 2)))
        generated = gy.Dataset.from_generator(lambda: itertools.repeat(1.0))
        dataset = gy.Dataset.zip([rows, generated]).map(lambda pair: pair[0]).prefetch(2)
        iterator = iter(dataset)

        def step(x):
            gy.host_call(len, x)
            return sgd.minimize(gy.custom_gradient(v, v * x, lambda v, y, dy: dy).sum())

        trainer = gy.Trainer(step, iterator)
        controller = gy.Controller(trainer, iterations_per_loop=1, checkpoint_dir=folder)
        trainer.train(1)
        return [
            (context, lambda c: c.threads),
            (v, lambda v: v.assign(v + 1)),
            (sgd, gy.SGD.learning_rate),
            (dataset, lambda d: next(iter(d))),
            (iterator, next),
            (trainer, lambda t: t.train(1)),
            (controller, lambda c: c.train(3, checkpoint_at_completion=False)),
            (gy.Checkpoint(iterator=iterator), bytes),
            (gy.TensorArray("f8", 1).write(0, v), gy.TensorArray.stack),
            (gy.grad(gy.sum)(v), np.asarray),
        ]


def thread_count():
    return len(list(Path("/proc/self/task").glob("*")))


def test_objects_can_go_in_any_order_and_all_do(tmp_path):
    lent = set(gy._owner._lent)
    threads, shuffler = thread_count(), random.Random(0)
    for turn in range(8):
        objects = everything(tmp_path / str(turn))
        alive = [weakref.ref(made) for made, _ in objects]
        shuffler.shuffle(objects)
        while objects:
            del objects[-1]
            gc.collect(0)
            [use(made) for made, use in objects]
        for _ in range(3):
            gc.collect(1 + any(ref() for ref in alive))
        assert [ref() for ref in alive if ref()] == []
    assert thread_count() <= threads and set(gy._owner._lent) <= lent


def test_cycles_through_callbacks_are_collected():
    class Job:
        def __init__(self):
            self.trainer = gy.Trainer(self.step, gy.Dataset.from_generator(self.generate))
            self.trainer.train(1)
            self.note(1)

        def generate(self):
            yield from range(9)

        def step(self, x):
            return self.note(x)

        @gy.function
        def note(self, x):
            gy.host_call(lambda _: self, x)

    lent = set(gy._owner._lent)
    job = weakref.ref(Job())
    gc.collect()
    assert job() is None and set(gy._owner._lent) <= lent


def test_an_iterator_can_be_collected_on_its_own_thread():
    dropped, collected = threading.Event(), threading.Event()

    def generate():
        yield 0
        dropped.wait()
        gc.collect()
        collected.set()
        yield from range(9)

    lent = set(gy._owner._lent)
    cycle = [iter(gy.Dataset.from_generator(generate, gy.Spec()).prefetch(4))]
    cycle.append(cycle)
    next(cycle[0])
    gc.disable()
    del cycle
    dropped.set()
    collected.wait()
    gc.enable()
    while set(gy._owner._lent) - lent:
        time.sleep(0.001)


def test_a_function_does_not_keep_a_context():
    f = gy.function(lambda x: gy.dense(x, "d", 1))
    with gy.Context(seed=0, threads=1) as context:
        f(np.ones(2))
    context = weakref.ref(context)
    gc.collect()
    assert context() is None


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


@pytest.mark.skipif(not Path("/proc/self/statm").exists(), reason="needs Linux")
def test_memory_does_not_grow_from_step_to_step():
    x = gy.constant(np.ones((256, 256), "f4"))  # 256 kB
    array = gy.TensorArray("f4", 1)

    def step():
        nonlocal x, array
        x = gy.grad(lambda x: gy.layer_norm(x[:, :4], "n").sum())(x)
        array = array.write(0, gy.function(gy.neg)(x))
        with pytest.raises(gy.OutOfRangeError):
            gy.cond(True, lambda: gy.gather(-x, 256), None)

    for _ in range(10):
        step()
    before = resident_bytes()
    for _ in range(80):
        step()
    assert resident_bytes() - before < 10_000_000


def test_the_interpreter_exits_cleanly_in_the_middle_of_everything():
    script = """
import itertools, threading, numpy as np, gyre as gy
rows = gy.Dataset.from_arrays(np.ones((10**6, 4))).repeat()
ahead = iter(gy.Dataset.zip([rows, gy.Dataset.from_generator(itertools.count)]).prefetch(60000))
next(ahead)
trainer, started = gy.Trainer(gy.sum, rows, begin=lambda: started.set()), threading.Event()
threading.Thread(target=trainer.train, args=[10**15], daemon=True).start()
started.wait()
array = gy.TensorArray("f4", 1)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_forked_child_can_compute_drop_what_it_inherited_and_exit():
    script = """
import gc, os, signal, time, numpy as np, gyre as gy
x, f = np.ones((200, 200), "f4"), gy.function(lambda x: gy.max(x @ x))
with gy.Context(seed=0, threads=2) as context:
    f(x)
ahead = iter(gy.Dataset.from_arrays(x).repeat().prefetch(2))
next(ahead)
time.sleep(0.05)  # for the threads to fall asleep
if os.fork():
    raise SystemExit(os.wait()[1] != 0)
signal.alarm(60)
with context:
    assert f(x) == 200
del context
gc.collect()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
