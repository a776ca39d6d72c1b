"""ctc_loss, against a sum over every alignment."""

import itertools

import gyre as gy
import numpy as np
import pytest
import scipy.special
from derivatives import check_derivatives, check_transforms
from support import assert_close, assert_same, normal

LABELS = np.array([[1, 2, 1], [2, 2, -1], [1, 1, 1], [9, 9, 9], [2, 9, 9], [9, 9, 9]], np.int32)
FRAMES, LETTERS = np.array([5, 4, 5, 3, 1, 0]), np.array([3, 2, 3, 0, 1, 0])


def by_enumeration(logits, labels, blank=0):
    scores = scipy.special.log_softmax(logits, -1) if len(logits) else logits
    total = 0
    for path in itertools.product(range(logits.shape[1]), repeat=len(logits)):
        if [c for c, _ in itertools.groupby(path) if c != blank] == list(labels):
            total += np.exp(sum(frame[c] for frame, c in zip(scores, path)))
    return -np.log(total) if total else np.inf


def truth(logits, labels=LABELS, frames=FRAMES, letters=LETTERS, blank=0):
    rows = zip(logits, labels, frames, letters)
    return np.array([by_enumeration(x[:n], y[:m], blank) for x, y, n, m in rows])


def each(logits, labels=LABELS, frames=FRAMES, letters=LETTERS, **how):
    return gy.ctc_loss(logits, labels, frames, letters, reduction="each", **how)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_values(run, dtype):
    logits = 2 * normal(6, 5, 3, dtype=dtype)
    expected = truth(logits.astype(float)).astype(dtype)
    assert_same(run(each, logits), expected, 100 * np.finfo(dtype).eps)


@pytest.mark.parametrize("blank", [2, -1])
def test_another_blank_and_no_lengths(run, blank):
    logits, labels = normal(2, 4, 3), np.array([[0, 0], [1, 0]])
    losses = run(lambda x: each(x, labels, None, None, blank=blank), logits)
    assert_same(losses, truth(logits, labels, [4, 4], [2, 2], 2))


@pytest.mark.parametrize("spread", [0, 1], ids=["even", "random"])
def test_derivatives(run, spread):
    check_derivatives(run, each, spread * normal(6, 5, 3))
    check_transforms(run, each, spread * normal(2, 6, 5, 3))


def test_an_impossible_row_spares_the_others(run):
    logits, frames = normal(6, 5, 3), np.array([5, 2, 4, 3, 0, 0])
    logits[0, :, 2] = -np.inf  # a label that the row needs
    logits[3, :, 1] = -np.inf  # and one that it does not
    expected = truth(logits, frames=frames)
    assert np.isinf(expected).tolist() == [True, True, True, False, True, False]
    assert_same(run(lambda x: each(x, frames=frames), logits), expected)
    loss, gradient = run(gy.value_and_grad(lambda x: each(x, frames=frames).sum()), logits)
    wanted = np.zeros_like(logits)
    wanted[3, :3] = scipy.special.softmax(logits[3, :3], -1) - [1, 0, 0]
    assert float(loss) == np.inf
    assert_close(gradient, wanted, 1e-12)


def test_padding_and_masked_rows_may_hold_anything(run):
    clean, mask, weights = normal(6, 5, 3), np.arange(6) != 2, np.arange(1.0, 7)
    is_live = (np.arange(5) < FRAMES[:, None]) & mask[:, None]
    logits, frames = np.where(is_live[..., None], clean, np.nan), np.where(mask, FRAMES, -7)

    def loss(x):
        return gy.ctc_loss(x, LABELS, frames, LETTERS, mask=mask, weights=weights)

    value, gradient = run(gy.value_and_grad(loss), logits)
    assert_close(value, (truth(clean) * weights)[mask].mean(), 1e-12)
    assert_close(gradient, np.asarray(gy.grad(loss)(clean)), 1e-12)
    assert not np.asarray(gradient)[~is_live].any()


def test_a_long_recording_has_the_closed_form():
    """Under even logits, T frames spell U labels without repeats in C(T + U, 2 U) ways."""
    frames, labels = 1500, np.arange(200)[None] % 28 + 1
    ways = scipy.special.gammaln([frames + 201, 401, frames - 199]) @ [1, -1, -1]
    step = gy.function(gy.value_and_grad(lambda x: gy.ctc_loss(x, labels)))
    with_sum, gradient = step(np.zeros((1, frames, 29), np.float32))
    assert_close(with_sum, frames * np.log(29) - ways, 5e-5)
    assert np.abs(np.asarray(gradient).sum(-1)).max() < 1e-5


def test_run_time_sizes():
    step = gy.function(
        gy.value_and_grad(lambda x, y, n, m: each(x, y, n, m).sum()),
        varying={0: [0, 1], 1: [0, 1], 2: 0, 3: 0},
    )
    for rows, frames, letters in [(6, 5, 3), (2, 3, 1), (3, 2, 0)]:
        x, y = normal(rows, frames, 3), LABELS[:rows, :letters]
        lengths = np.minimum(FRAMES[:rows], frames), np.minimum(LETTERS[:rows], letters)
        value, gradient = step(x, y, *lengths)
        assert_close(value, truth(x, y, *lengths).sum(), 1e-12)
        assert_close(gradient, np.asarray(gy.grad(lambda *a: each(*a).sum())(x, y, *lengths)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"frames": FRAMES + 1}, "logit_lengths is negative or too large"),
        ({"letters": LETTERS - 1}, "label_lengths is negative or too large"),
        ({"letters": None}, "not one of the classes"),
        ({"blank": 1}, "a label is the blank"),
        ({"blank": 3}, "the blank 3 is out of range for 3 classes"),
        ({"labels": LABELS[:, 0]}, r"labels \[B,U\]"),
        ({"labels": LABELS[:2]}, r"the labels must have shape \[6,3\]"),
        ({"labels": LABELS / 1}, "the labels must hold integers"),
        ({"frames": FRAMES[:2]}, r"the lengths must have shape \[6\]"),
    ],
)
def test_mistakes(run, changes, message):
    with pytest.raises(gy.Error, match=message):
        run(lambda x: each(x, **changes), normal(6, 5, 3))
