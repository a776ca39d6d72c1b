"""Times imported models against onnxruntime, both called from Python, in one run.

    scripts/onnx bench [--threads 1 2] [--seconds 3] [NAME...]

The two take turns, and each has its threads to itself: a pause after every turn lets the other's
stop spinning. A time is the median over the turns of each turn's median.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import gyre as gy
import numpy as np
import real_models as m

TURN_SECONDS, PAUSE_SECONDS = 0.15, 0.05


def recording() -> m.Inputs:
    return {"input": m.noise(312, 576), "h": m.noise(1, 1, 128), "c": m.noise(1, 1, 128)}


CASES: dict[str, Callable[[], tuple[Path, m.Inputs]]] = {
    "silero-6.3 1x576": lambda: (m.silero("6.3"), m.sound(1)),
    "silero-6.3 16x576": lambda: (m.silero("6.3"), m.sound(16)),
    "silero-6.3 sequence 312x576": lambda: (
        m.silero("6.3", "silero_vad_16k_sequence.onnx"),
        recording(),
    ),
    "silero-5.1.2 1x576": lambda: (m.silero("5.1.2"), m.sound(1)),
    "lstm 1x50": lambda: (m.exported("lstm"), m.words(1, 50)),
    "lstm 32x50": lambda: (m.exported("lstm"), m.words(32, 50)),
    "gru 1x50": lambda: (m.exported("gru"), m.words(1, 50)),
    "gru 32x50": lambda: (m.exported("gru"), m.words(32, 50)),
    "packed 32x50": lambda: (m.exported("packed"), m.ragged_words(32, 50)),
    "halting 4x32": lambda: (m.exported("halting"), {"x": m.noise(4, 32)}),
    "greedy 1x64": lambda: (m.exported("greedy"), {"h": m.noise(1, 64)}),
    "minilm 1x16": lambda: (m.minilm(), m.sentences(1, 16)),
    "minilm 1x128": lambda: (m.minilm(), m.sentences(1, 128)),
    "minilm 8x64": lambda: (m.minilm(), m.sentences(8, 64)),
}


def turn(call: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    times: list[float] = []
    while sum(times) < TURN_SECONDS or len(times) < 3:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def compare(name: str, threads: int, seconds: float) -> str:
    path, inputs = CASES[name]()
    session = m.session(path, threads)
    with gy.Context(threads=threads):
        net = gy.import_onnx(path)
        pairs = zip(net(inputs).values(), session.run(None, inputs), strict=True)
        error = max(np.abs(np.asarray(ours) - theirs).max() for ours, theirs in pairs)
        turns: list[tuple[float, float]] = []
        end = time.perf_counter() + seconds
        while time.perf_counter() < end or len(turns) < 3:
            turns.append((turn(lambda: net(inputs)), turn(lambda: session.run(None, inputs))))
    ours, theirs = (1e3 * statistics.median(times) for times in zip(*turns))
    return f"| {name} | {threads} | {error:.0e} | {ours:.3g} | {theirs:.3g} | {theirs / ours:.2f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="the beginnings of cases' names")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=3, help="for each case")
    given = parser.parse_args()
    print("| Model | Threads | Largest error | Gyre, ms | onnxruntime, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|")
    for threads in given.threads:
        for name in CASES:
            if name.startswith(tuple(given.names)):
                print(compare(name, threads, given.seconds), flush=True)


if __name__ == "__main__":
    main()
