"""A generator that waits for data, or a fork, makes nothing else wait. Each case is a process of its
own, since it fails by never ending."""

import subprocess
import sys

import pytest

OPENING = """
import gc, itertools, os, queue, signal, threading, time
import gyre as gy, numpy as np

signal.signal(signal.SIGINT, signal.default_int_handler)
arrivals, is_waiting = queue.Queue(), threading.Event()
for i in range(3):
    arrivals.put(np.float32(i))

def stream():
    while True:
        if arrivals.empty():
            is_waiting.set()
        yield arrivals.get()

live = gy.Dataset.from_generator(stream, gy.Spec()).prefetch(4)

def in_a_child(work):
    if not (child := os.fork()):
        signal.alarm(60)
        work()
        raise SystemExit
    assert os.waitpid(child, 0)[1] == 0
"""


def ends(script):
    done = subprocess.run(
        [sys.executable, "-W", "ignore", "-c", OPENING + script], capture_output=True, timeout=120
    )
    assert (done.returncode, done.stderr.decode()) == (0, "")


@pytest.mark.parametrize("data", ["live", "live.batch(1).prefetch(1)"])
@pytest.mark.parametrize("last", ["del trainer", "pass"])
def test_a_waiting_generator_blocks_neither_freeing_nor_the_exit(data, last):
    ends(f"""
trainer = gy.Trainer(lambda batch: batch, {data})
trainer.train(3)
is_waiting.wait()
{last}
""")


@pytest.mark.parametrize(
    "read",
    [
        "next(it)",
        "it.draw()",
        "gy.function(it.draw)()",
        "gy.Trainer(lambda batch: batch, it).train(1)['loss']",
    ],
)
def test_ctrl_c_ends_a_wait_and_loses_no_element(read):
    ends(f"""
it = iter(live)
assert [next(it) for _ in range(3)] == [0, 1, 2]
threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
try:
    {read}
except KeyboardInterrupt:
    arrivals.put(np.float32(3))
assert {read} == 3
""")


def test_another_thread_can_cancel_a_wait_for_a_rewind():
    ends("""
it = iter(live)
next(it)
is_waiting.wait()
it.rewind()
threading.Timer(0.1, it.cancel).start()
try:
    next(it)
    raise AssertionError
except gy.CancelledError:
    pass
""")


def test_a_forked_child_gets_what_was_read_ahead_of_a_waiting_generator():
    ends("""
it = iter(live)
next(it)
is_waiting.wait()
def read():
    assert [next(it), next(it)] == [1, 2]
in_a_child(read)
""")


@pytest.mark.parametrize("source", ["from_arrays(np.arange(10**6))", "from_generator(itertools.count)"])
def test_a_forked_child_reads_on_from_where_its_parent_was(source):
    ends(f"""
it = iter(gy.Dataset.{source}.map(lambda x: x + 1).prefetch(3).batch(2).prefetch(20))
for turn in range(1, 20, 2):
    def read():
        assert [next(it)[0] for _ in range(50)] == [*range(turn + 2, turn + 102, 2)]
    assert next(it)[0] == turn
    in_a_child(read)
""")


def test_a_forked_replica_is_told_that_the_others_are_gone():
    ends("""
def train():
    trainer = gy.Trainer(lambda: 1.0)
    def step():
        try:
            trainer.train(1)
        except gy.InvalidError as error:
            os._exit("forked child" not in str(error))
        os._exit(1)
    if gy.replica().number == 0:
        in_a_child(step)
    trainer.train(1)
gy.replicate(train, gy.RunConfig(num_shards=2))
""")
