"""Each pass over a dataset shuffles and draws anew, and a seed still decides everything."""

import gyre as gy
import numpy as np
import pytest

pytestmark = pytest.mark.filterwarnings("ignore:.*take turns")

N = np.arange(30)


def order(data):
    return tuple(np.hstack([np.ravel(element) for element in data]).tolist())


def trained_on(data):
    seen = []
    gy.Trainer(lambda batch: batch, data, host_call=seen.append).train(3)
    return tuple(int(n) for output in seen for batch in output.values() for n in batch)


def ways_to_read():
    rows = gy.Dataset.from_arrays(N)
    shuffled, noisy = rows.shuffle(), rows.map(lambda _: gy.random_uniform([]))
    some = rows.filter(lambda _: gy.random_uniform([]) < 0.5)
    buffered = gy.Dataset.from_generator(lambda: N).shuffle(10).prefetch(2)
    return [
        lambda: order(shuffled),
        lambda: order(noisy),
        lambda: order(some),
        lambda: order(buffered),
        lambda: order(shuffled.batch(7)),
        lambda: order(rows.shuffle(seed=5).take(20)),
        lambda: trained_on(shuffled.batch(10).repeat()),
        lambda: order(gy.data_iterator(N, batch_size=8, shuffle=True)[0]),
        lambda: order(gy.distribute(lambda given: rows.shuffle().batch(given.batch_size), 10)),
    ]


def test_every_pass_differs_and_a_seeded_program_repeats_them_all():
    def program():
        with gy.Context(seed=3):
            return [[read() for _ in range(3)] for read in ways_to_read()]

    passes = program()
    assert [len(set(three)) for three in passes] == [3] * len(passes)
    assert program() == passes


def test_parts_of_one_shuffle_stay_parts_of_one_order():
    shuffled = gy.Dataset.from_arrays(N).shuffle()
    twin = gy.Dataset.from_arrays(-N).shuffle()
    for _ in range(3):
        assert sorted(order(shuffled.shard(2, 0)) + order(shuffled.shard(2, 1))) == [*N]
        assert all(a == -b for a, b in zip(shuffled, twin))


@pytest.mark.parametrize("buffer", [None, 25])
def test_the_sides_of_a_split_never_see_each_others_elements(buffer):
    shuffled = gy.Dataset.from_arrays(N).shuffle(buffer)
    training, held_out = shuffled.take(20), shuffled.skip(20)
    passes = [order(training) for _ in range(3)]
    assert len(set(passes)) == (1 if buffer else 3)
    seen = {*np.ravel(passes), *order(training.repeat(3))}
    assert sorted([*seen, *order(held_out)]) == [*N]


@pytest.mark.parametrize("buffer", [None, 8])
def test_shards_of_one_shuffle_stay_apart_however_often_each_is_read(buffer):
    shuffled = gy.Dataset.from_arrays(N).shuffle(buffer)
    first, second = shuffled.shard(2, 0), shuffled.shard(2, 1)
    passes = [order(first) for _ in range(3)]
    assert len(set(passes)) == (1 if buffer else 3)
    assert sorted([*passes[-1], *order(second)]) == [*N]


def test_a_position_brings_its_pass_along():
    shuffled = gy.Dataset.from_arrays(N).shuffle()
    first, second = iter(shuffled), iter(shuffled)
    next(second)
    first.seek(second.position())
    assert order(first) == order(second)


def test_each_prediction_draws_anew_but_an_evaluator_keeps_its_pass():
    noisy = gy.Dataset.from_arrays(np.ones(4, "f4")).map(lambda x: x * gy.random_uniform([])).batch(4)
    model, evaluator = gy.Model(lambda x: x + 0), gy.Evaluator(gy.sum, noisy, reduce=lambda _, x: x)
    assert (model.predict(noisy) != model.predict(noisy)).all()
    assert evaluator.evaluate() == evaluator.evaluate()


def test_replicas_agree_on_the_order_although_one_has_looked_at_the_data():
    def shard():
        data = gy.Dataset.from_arrays(N).shuffle().shard(2, gy.replica().number).batch(5)
        if gy.replica().number == 0:
            next(iter(data))
        return trained_on(data)

    def arrays():
        if gy.replica().number == 1:
            gy.data_iterator(N, batch_size=10, shuffle=True)
        return trained_on(gy.data_iterator(N, batch_size=10, shuffle=True)[0])

    for read in shard, arrays:
        assert sorted(gy.replicate(read, gy.RunConfig(num_shards=2))) == [*N]
