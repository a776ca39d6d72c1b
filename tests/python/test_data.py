"""Datasets and iterators, from arrays, files and Python."""

import itertools
import threading

import gyre as gy
import numpy as np
import pytest
from support import assert_same

TEN = np.arange(10)
SENTENCES = [[1], [2, 3, 4], [5, 6], [7, 8, 9, 10]]


def listed(dataset):
    return [x.tolist() for x in dataset]


def test_transforms_leave_their_dataset_as_it_is():
    ten = gy.Dataset.from_arrays(TEN)
    assert listed(ten.skip(1).shard(2, 1).take(3).repeat(2).batch(4)) == [[2, 4, 6, 2], [4, 6]]
    assert listed(ten.window(3, 4)) == [[0, 1, 2], [4, 5, 6]]
    assert listed(
        ten.filter(lambda x: x % 3 == 0).map(gy.square).batch(3, drop_remainder=True)
    ) == [[0, 9, 36]]
    assert listed(ten.prefetch(2)) == list(range(10))
    lengths = [d.length for d in (ten.batch(4), ten.repeat(), ten.filter(lambda x: x > 0))]
    assert lengths == [3, np.inf, None]
    with pytest.raises(gy.InvalidError, match="batch"):
        ten.batch(0)


def test_shuffles():
    ten = gy.Dataset.from_arrays(TEN)
    first, second = listed(ten.shuffle().repeat(2).batch(10))
    assert sorted(first) == sorted(second) == list(range(10)) and first != second
    assert listed(ten.shuffle(same_order=True).repeat(2).batch(10)) == [first, first]
    assert listed(ten.shuffle(seed=1)) != first
    assert sorted(listed(ten.shuffle(5))[:5]) == list(range(5))


def test_elements_are_nests():
    pairs = gy.Dataset.from_arrays(({"x": [0.5, 1.5]}, None, TEN[:2]))
    both = gy.Dataset.zip({"pair": pairs, "n": gy.Dataset.from_arrays(TEN)})
    assert list(both)[1] == {"pair": ({"x": 1.5}, None, 1), "n": 1}
    assert pairs.spec == ({"x": gy.Spec()}, None, gy.Spec((), np.int64))
    assert iter(pairs.repeat(3).batch(4)).spec[2] == gy.Spec((None,), np.int64, bounds=(4,))
    assert_same(next(iter(pairs.map(lambda pair: 0.5))), np.float32(0.5))


def test_ragged_sources_and_padding():
    spec = {"ids": gy.Spec([None], np.int32)}
    elements = [{"ids": ids} for ids in SENTENCES]
    for source in (
        gy.Dataset.from_ragged({"ids": np.int32(sum(SENTENCES, []))}, [0, 1, 4, 6, 10]),
        gy.Dataset.from_generator(lambda: elements, spec),
        gy.Dataset.from_sequence(elements, spec),
    ):
        batch = next(iter(source.padded_batch(2, lengths={"ids": "n"}, fill={"ids": -1})))
        assert_same(batch["ids"], np.int32([[1, -1, -1], [2, 3, 4]]))
        assert batch["n"].tolist() == [1, 3]
        buckets = source.bucket("ids", {2: 2, None: 1}, pad_to={"ids": 4})
        assert [b["ids"][:, 0].tolist() for b in buckets] == [[2], [1, 5], [7]]


def test_files(tmp_path):
    np.savez(tmp_path / "both.npz", x=TEN, y=-TEN)
    np.save(tmp_path / "one.npy", TEN)
    assert list(gy.Dataset.from_file(tmp_path / "both.npz", names=["y"]))[3] == {"y": -3}
    assert_same(gy.read_arrays(tmp_path / "one.npy"), TEN)
    assert_same(gy.read_arrays(tmp_path / "both.npz")["y"], -TEN)
    with pytest.raises(OSError, match="missing"):
        gy.read_arrays(tmp_path / "missing")
    with pytest.raises(gy.BadFileError):
        gy.read_arrays(__file__)
    with pytest.raises(gy.InvalidError, match="NUL"):
        gy.read_arrays("one.npy\0.txt")


def test_a_generator_starts_afresh_for_each_pass_iterator_and_seek():
    def generate():
        for i in range(3):
            yield i, [i / 2] * 2

    dataset = gy.Dataset.from_generator(generate).repeat(2)
    assert dataset.spec == (gy.Spec((), np.int64), gy.Spec((2,)))
    a, b = iter(dataset), iter(dataset)
    assert [next(it)[0] for it in (a, a, b, a, a, b)] == [0, 1, 0, 2, 0, 1]
    b.seek(a.position())
    assert [x for x, _ in b] == [1, 2]
    b.rewind()
    assert len(list(b)) == 6


def test_a_sequence_is_read_only_where_it_is_needed():
    class Squares:
        asked = 0

        def __len__(self):
            return 100_000

        def __getitem__(self, i):
            self.asked += 1
            return i, i * i

    squares = Squares()
    ((i, square),) = gy.Dataset.from_sequence(squares).shuffle().take(1)
    assert i > 0 and square == i * i and squares.asked == 2


def test_a_prefetched_generator_runs_on_another_thread_and_may_use_gyre():
    def generate():
        for i in itertools.count():
            yield gy.square(i), threading.get_ident() == threading.main_thread().ident

    found = list(gy.Dataset.from_generator(generate).prefetch(2).take(4))
    assert found == [(i * i, False) for i in range(4)]


@pytest.mark.parametrize("prefetch", [False, True])
def test_a_generators_exception_comes_through_and_loses_nothing(prefetch):
    errors = [KeyError("once")]

    def generate():
        yield 0
        if errors:
            raise errors.pop()
        yield 1

    dataset = gy.Dataset.from_generator(generate)
    trainer = gy.Trainer(lambda x: x, dataset.prefetch(2) if prefetch else dataset)
    with pytest.raises(KeyError, match="once"):
        trainer.train(2)
    assert gy.global_step().item() == 1 and trainer.train(1) == {"loss": 1}


@pytest.mark.parametrize(
    "element, phrase",
    [
        ({"x": [1]}, "paths"),
        ([1, 2], "declared as"),
        ([0.5], "not of type"),
        (np.array([256]), "not of"),
    ],
)
def test_an_element_must_fit_its_spec(element, phrase):
    with pytest.raises(gy.InvalidError, match=phrase):
        list(gy.Dataset.from_generator(lambda: [element], gy.Spec([1], np.uint8)))


def test_a_function_draws_and_puts_back_what_it_fails_on(run):
    iterator = iter(gy.Dataset.from_generator(lambda: range(5)))

    def total(limit):
        found = gy.while_loop(lambda _: iterator.has_next(), lambda s: s + iterator.draw(), 0)
        gy.check(found < limit)
        return found

    with pytest.raises(gy.CheckError):
        run(total, 5)
    assert run(total, 50).item() == 10
    with pytest.raises(gy.EndOfDataError):
        run(iterator.draw)


def test_data_iterator_batches_inputs_targets_and_weights():
    iterator, steps = gy.data_iterator(
        {"a": TEN, "unused": TEN},
        TEN % 2,
        sample_weights=TEN * 1.0,
        class_weights={0: 1, 1: 10},
        batch_size=4,
        epochs=2,
        inputs={"a": gy.Spec([None, 1], np.int64)},
    )
    batches = list(iterator)
    x, y, w = batches[2]
    assert (steps, len(batches), list(x)) == (3, 6, ["a"])
    assert (x["a"].tolist(), y.tolist(), w.tolist()) == ([[8], [9]], [0, 1], [8, 90])
    with pytest.raises(gy.InvalidError, match="class"):
        gy.data_iterator(TEN, TEN % 3, class_weights={0: 1, 2: 1}, batch_size=4)


def test_elements_that_differ_in_shape_ask_for_a_spec():
    rows = [np.ones(2), np.ones(3)]
    with pytest.raises(gy.InvalidError, match=r"\(3,\), but \(2,\).*give a spec"):
        list(gy.Dataset.from_sequence(rows))
    assert listed(gy.Dataset.from_sequence(rows, gy.Spec([None]))) == [[1, 1], [1, 1, 1]]


def test_elements_may_change_their_form_from_one_to_the_next():
    """Each form comes twice, since an element that is like the one before takes a shorter way."""
    row = np.array([1, 0, 3], np.int32)
    forms = [
        {"ids": row, "flag": np.bool_(True)},
        {"flag": True, "ids": [1, 0, 3]},
        {"flag": np.uint8(2).view(bool), "ids": row.astype(np.float64)},
        {"ids": np.array([1, 9, 0, 9, 3], np.int32)[::2], "flag": 1, "nothing": None},
        {"ids": gy.constant(row), "flag": np.array(2, np.uint8).view(bool)},
        {"ids": row.astype(">i4"), "flag": gy.constant(2) > 1},
    ]
    spec = {"ids": gy.Spec([np.int64(3)], np.int32), "flag": gy.Spec([], bool)}
    batch = next(iter(gy.Dataset.from_sequence([x for x in forms for _ in "12"], spec).batch(12)))
    assert_same(batch["ids"], np.tile(row, (12, 1)))
    assert batch["flag"].view(np.uint8).tolist() == [1] * 12


@pytest.mark.parametrize(
    "wrong", [[1.5, 2], np.array([1, 2**40]), np.ma.array([1, 2], mask=[0, 1]), (1, 2), [1], None]
)
def test_a_later_element_is_checked_like_the_first(wrong):
    good = {"ids": np.array([1, 2], np.int32)}
    elements = iter(gy.Dataset.from_sequence([good, good, {"ids": wrong}]))
    assert_same([next(elements)["ids"], next(elements)["ids"]], [good["ids"]] * 2)
    with pytest.raises(gy.InvalidError):
        next(elements)


def test_two_leaves_cannot_have_one_path():
    with pytest.raises(gy.InvalidError, match='"a/b"'):
        gy.Dataset.from_arrays({"a/b": [1], "a": {"b": [2]}})


@pytest.mark.parametrize("names", ["xy", []])
def test_names_are_neither_letters_nor_all(tmp_path, names):
    np.savez(tmp_path / "a.npz", x=[1], y=[2], xy=[3])
    assert gy.read_arrays(tmp_path / "a.npz", names=["xy"]) == {"xy": [3]}
    with pytest.raises(gy.InvalidError, match="names is a list"):
        gy.read_arrays(tmp_path / "a.npz", names=names)
