"""`check_numerics` tells a mask from a fault, and a failed step shows what its host calls got."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal

X = normal(3, 4)
KEEP = np.tril(np.ones((3, 4), bool))
MASK = np.where(KEEP, 0, -np.inf)

MASKED = [
    lambda x: gy.where(KEEP, x, -np.inf),
    lambda x: (x + MASK) / 1.0,
    lambda x: gy.concat([(x + MASK)[[0]], (x - -MASK)[1:]]),
    lambda x: gy.map(lambda pair: pair[0] + pair[1], (x, MASK)),
    lambda x: gy.TensorArray(float, 3).unstack(x + MASK).stack(),
]


@pytest.mark.parametrize("masked", MASKED)
def test_a_mask_of_minus_infinity_passes(run, masked):
    def cost(x):
        y = masked(x)
        picked = gy.softmax(y)[:, 0].sum() + gy.log_softmax(y)[:, 0].sum() + y.max(1).sum()
        return picked + gy.cross_entropy(y, [0, 1, 2]) + gy.logsumexp(gy.logsumexp(y, 0))

    found = run(gy.value_and_grad(cost), X, check_numerics=True)
    for a, b in zip(found, gy.value_and_grad(cost)(X)):
        assert_close(a, b)
    p = np.exp(X) * KEEP
    assert_close(
        run(lambda x: gy.softmax(masked(x)), X, check_numerics=True), p / p.sum(1)[:, None]
    )


@pytest.mark.parametrize(
    ("f", "words"),
    [
        (lambda x: x * [1, 1, 1e308], "mul computed infinity at element 2"),
        (lambda x: gy.log(gy.exp(x)), "log computed infinity at element 0"),
        (lambda x: x - x, "sub computed NaN at element 0"),
        (lambda x: gy.softmax(x[:1]), "NaN"),
        (lambda x: gy.stack([x * 5e307] * 2).sum(0), "sum computed infinity at element 2"),
        (lambda x: (x[1:] * 1e200) @ (x[1:] * 1e200), "computed infinity"),
    ],
)  # fmt: skip
def test_a_new_infinity_or_nan_is_found_beside_a_mask(run, f, words):
    with pytest.raises(gy.CheckError, match=words):
        run(f, np.array([-np.inf, 1, 2]), check_numerics=True)


def test_a_failed_step_shows_its_calls_and_makes_none(run):
    seen, total = [], gy.Variable(0.0)

    def step(x):
        gy.host_call(lambda *given: seen.append(given), "so far:", total.assign(1.5), {"x": x})
        gy.check(x.sum() > 0, "it must be positive")

    with pytest.raises(gy.CheckError, match="must be positive") as caught:
        run(step, np.array([-3, 1]))
    assert "host_call was given so far = 1.5; x = [-3, 1]" in str(caught.value)
    assert seen == [] and total == 0
    run(step, np.array([3, 1]))
    assert len(seen) == 1


def test_the_last_trips_are_shown_and_large_tensors_in_short(run):
    def body(i):
        gy.host_call(print, i, gy.cast(i, float) * np.r_[np.nan, np.arange(99)].reshape(4, 25))
        return gy.gather(np.arange(1, 51), i)

    with pytest.raises(gy.OutOfRangeError, match="earlier ones are not shown") as caught:
        run(lambda i: gy.while_loop(lambda i: i < 99, body, i), np.int64(0))
    last = str(caught.value).splitlines()[-1]
    assert last.endswith(
        "50; shape (4, 25) [nan, 0, 50, 100, 150, 200, 250, 300, ...] from 0 to 4900 with 1 NaN"
    )


def test_an_exception_of_the_users_gets_a_note():
    def step():
        gy.host_call(print, "loss", 2.5)
        raise KeyError("mine")

    with pytest.raises(KeyError) as caught:
        gy.function(step, eager=True)()
    assert caught.value.args == ("mine",) and "loss = 2.5" in caught.value.__notes__[0]


@pytest.mark.parametrize("compiled", [False, True])
def test_a_trainer_shows_only_the_users_calls_of_the_failed_step(compiled):
    seen = []

    def step(x):
        gy.metric_mean("mean", x)
        gy.host_call(seen.append, x)
        return gy.log(x)

    data = gy.Dataset.from_arrays(np.array([3.0, 5, -7]))
    trainer = gy.Trainer(step, data, check_numerics=True, use_function=compiled)
    with pytest.raises(gy.CheckError, match="at step 3") as caught:
        trainer.train(3)
    assert seen == [3, 5] and str(caught.value).count("was given") == 1
    assert str(caught.value).endswith("host_call was given -7")
