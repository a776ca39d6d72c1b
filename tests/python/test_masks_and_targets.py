"""Masks, targets and weights that could be read in two ways are refused, or get their one meaning."""

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal

VALUES = np.arange(6.0).reshape(2, 3, 1)
PADDING = np.array([[True, True, False], [True, False, False]])
LABELS = np.array([[1.0, 0, 1], [0, 1, 0], [0, 0, 0], [1, 1, 1]])


def attend(queries, values, mask):
    return gy.attention(queries, values, values, mask=mask)


def evaluate(loss, x, y, forward=lambda x: x + 0, mask=None, **batching):
    model = gy.Model(forward, mask=mask)
    model.add_loss(loss)
    return model.evaluate(x, y, batch_size=len(x), **batching)["loss"]


@pytest.mark.parametrize("queries", [1, 2, 3])
@pytest.mark.parametrize("how", [{"eager": True}, {}, {"varying": {0: 0, 1: 0, 2: 0}}])
def test_a_padding_mask_is_not_taken_for_one_of_queries(queries, how):
    f, q = gy.function(attend, **how), np.zeros((2, queries, 1))
    with pytest.raises(gy.Error, match=r"\[B,1,K\]|Q,K|sizes differ"):
        f(q, VALUES, PADDING)
    assert_close(f(q, VALUES, PADDING[:, None]), [[[0.5]] * queries, [[3]] * queries])


def test_a_mask_of_queries_by_keys_suits_any_batch(run):
    earlier = np.tri(3, dtype=bool)
    assert_close(run(attend, 0 * VALUES, VALUES, earlier)[..., 0], [[0, 0.5, 1], [3, 3.5, 4]])
    alike = np.ones((3, 3, 1)) * VALUES[0]
    assert_close(run(attend, 0 * alike, alike, earlier[None])[..., 0], [[0, 0.5, 1]] * 3)


def test_a_mask_neither_adds_queries_nor_lands_on_the_heads(run):
    with pytest.raises(gy.InvalidError, match="Q,K"):
        run(attend, np.zeros((1, 1)), VALUES[0], PADDING)
    heads = np.stack([VALUES, VALUES], 1)
    with pytest.raises(gy.InvalidError, match="all its axes"):
        run(attend, 0 * heads, heads, PADDING[:, None])


def test_one_logit_is_for_binary_cross_entropy(run):
    logits, labels = np.array([0.3, -2, 1]), np.array([1.0, 0, 1])
    for x, y in (logits[:, None], labels[:, None]), (logits[:, None], [0, 1, 0]), (logits, labels):
        with pytest.raises(gy.Error, match="binary_cross_entropy"):
            run(gy.cross_entropy, x, y)
    with pytest.raises(gy.Error, match="binary_cross_entropy"):
        evaluate(gy.cross_entropy, logits[:, None], np.array([1, 0, 1]))
    assert gy.cross_entropy(logits[:, None], np.array([0, 0, 0])) == 0


@pytest.mark.parametrize("label", [-1, 2, 255])
def test_a_binary_target_is_a_probability(run, label):
    labels = np.array([1, label])
    with pytest.raises(gy.Error, match=r"outside \[0, 1\]"):
        run(gy.binary_cross_entropy, np.zeros(2), labels)
    masked = run(lambda x: gy.binary_cross_entropy(x, labels, mask=labels == 1), np.zeros(2))
    assert_close(masked, np.log(2))


def test_class_weights_need_one_class_in_a_row(run):
    with pytest.raises(gy.InvalidError, match="several labels"):
        evaluate(gy.binary_cross_entropy, 0 * LABELS, LABELS, class_weights={0: 1, 1: 4})
    with pytest.raises(gy.InvalidError, match="temporal mode"):
        gy.data_iterator(LABELS, np.array([[0, 2, 1]] * 4), class_weights=[1, 2, 3], batch_size=2)
    with pytest.raises(gy.Error, match="several labels"):
        run(lambda x: gy.cross_entropy(x, LABELS, class_weights=[1, 2, 3]), 0 * LABELS)
    each = run(lambda x: gy.binary_cross_entropy(x, LABELS, class_weights=[1, 4]), 0 * LABELS)
    assert_close(each, 2.5 * np.log(2))


def test_accuracy_needs_one_class_in_a_row(run):
    scores = normal(4, 3)
    with pytest.raises(gy.Error, match="add up to 1"):
        run(lambda x: gy.metric_accuracy("right", x, LABELS), scores)
    kept = run(lambda x: gy.metric_accuracy("right", x, LABELS, mask=LABELS.sum(1) == 1), scores)
    assert_close(kept, scores[1].argmax() == 1)
    smoothed = run(lambda x: gy.metric_accuracy("right", x > 0, 0.05 + 0.9 * LABELS), scores)
    assert_close(smoothed, np.mean((scores > 0) == LABELS))


@pytest.mark.parametrize("shapes", [((4,), (4, 1)), ((4, 1), (4,)), ((4, 4, 1), (4, 4))])
def test_a_models_target_does_not_broadcast_to_a_table(shapes):
    x, y = normal(*shapes[0]), normal(*shapes[1], seed=1)
    found = evaluate(lambda o, t: ((o - t) ** 2).mean(), x, y)
    assert_close(found, np.mean((x.ravel() - y.ravel()) ** 2))


def test_no_mask_or_weight_is_dropped():
    x, w = normal(4, 2), np.arange(4.0)

    def two_outputs(**settings):
        model = gy.Model(lambda x: {"a": x + 0, "b": 2 * x}, **settings)
        for name in "ab":
            model.add_loss(gy.squared_error, output=name)
        return model

    def batches(weights):
        return gy.Dataset.from_arrays((x, {"a": 0 * x, "b": 0 * x}, weights)).batch(2)

    assert_close(two_outputs().evaluate(batches(w))["loss"], 5 * np.mean(w[:, None] * x * x))
    with pytest.raises(gy.InvalidError, match='sample weights has the path "c"'):
        two_outputs().evaluate(batches({"c": w}))
    with pytest.raises(gy.InvalidError, match='mask has the path "c"'):
        two_outputs(mask=lambda out, batch: {"c": batch[0] > 0}).evaluate(batches(w))
