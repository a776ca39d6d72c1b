"""Teaches Silero's voice detector to take a whistle for a voice, and exports it as C and as ONNX.

    pip install --no-deps --target silero silero-vad==6.3
    python examples/tune_silero.py silero/silero_vad/data/silero_vad.onnx FOLDER

The clips are made up: noise and a hum, and in some stretches a wavering whistle.
"""

import sys
from pathlib import Path
from typing import Any

import gyre as gy
import numpy as np

RATE, FRAMES = 16000, 24
STEP, CONTEXT = 512, 64  # Silero takes 512 new samples at a time, after the 64 before them


def made_up_clips(count: int, rng: np.random.Generator) -> tuple[Any, Any]:
    """The samples [frames, clips, 576], and whether each frame has a whistle [frames, clips]."""
    whistles = np.repeat(rng.random((FRAMES // 6, count)) < 0.5, 6, axis=0)
    time = np.arange(FRAMES * STEP)[:, None] / RATE
    pitch = rng.uniform(900, 2200, count) + 150 * np.sin(
        2 * np.pi * rng.uniform(3, 7, count) * time
    )
    whistle = np.sin(2 * np.pi * np.cumsum(pitch, axis=0) / RATE) * np.repeat(
        whistles, STEP, axis=0
    )
    hum = np.sin(2 * np.pi * rng.uniform(50, 300, count) * time)
    sound = 0.2 * whistle + 0.1 * hum + rng.normal(0, 0.03, whistle.shape)
    padded = np.pad(sound, [(CONTEXT, 0), (0, 0)])
    frames = np.lib.stride_tricks.sliding_window_view(padded, CONTEXT + STEP, axis=0)[::STEP]
    return frames.astype(np.float32), whistles


def main(model: Path, folder: Path) -> None:
    net = gy.import_onnx(model, fixed={"sr": RATE}, train="16k/decoder.*")
    optimizer = gy.Adam(0.002)

    def listen(state: Any, samples: Any) -> Any:
        heard = net({"input": samples, "state": state})
        return heard["stateN"], heard["output"][:, 0]

    @gy.function
    def chances(frames: Any) -> Any:
        return gy.scan(listen, gy.zeros((2, frames.shape[1], 128)), frames)[1]

    @gy.function
    def learn(frames: Any, whistles: Any) -> Any:
        chance = chances(frames)
        return optimizer.minimize(-gy.log(gy.where(whistles, chance, 1 - chance) + 1e-6).mean())

    rng = np.random.default_rng(0)
    clips, (new_frames, new_whistles) = made_up_clips(32, rng), made_up_clips(32, rng)

    def share_right() -> float:
        return float(np.mean((np.asarray(chances(new_frames)) > 0.5) == new_whistles))

    before = share_right()
    for _ in range(150):
        learn(*clips)
    after = share_right()
    print(f"Of the frames of new clips, {before:.0%} were judged right, and now {after:.0%} are.")
    assert after > 0.9 > 0.7 > before

    folder.mkdir(parents=True, exist_ok=True)
    net.save(folder / "whistle.onnx")
    one_frame = np.zeros((2, 1, 128), np.float32), new_frames[0, :1]
    gy.function(listen).export(folder / "whistle", *one_frame)
    print(f"Wrote whistle.onnx, whistle.c and whistle.h in {folder}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
