"""What the compiler makes of a program, read from its plan, beside NumPy's value of it."""

import re

import gyre as gy
import numpy as np
import pytest
from support import assert_close, normal, sigmoid


def count(text, step):
    return len(re.findall(rf"^ *{step}", text, re.MULTILINE))


def planned(f, expected, *arguments, **settings):
    compiled = gy.function(f, **settings)
    assert_close(compiled(*arguments), expected, 1e-10)
    return compiled.plan(*arguments)


def test_views_are_only_accesses():
    def f(x):
        return x.T[::-1, 2:10].reshape(40, 2, 4) * 2

    x = normal(12, 40)
    assert count(planned(f, f(x), x), "nest") == 1


def test_a_gather_its_map_and_their_folds_are_one_nest():
    def f(table, i, x):
        y = gy.gather(table, i) * x
        return gy.stack([y.sum(1), y.max(1)])

    table, i, x = normal(50, 16), np.arange(30) * 7 % 50, normal(30, 16)
    y = table[i] * x
    plan = planned(f, np.stack([y.sum(1), y.max(1)]), table, i, x)
    assert (count(plan, "nest"), count(plan, "fold"), count(plan, "store")) == (1, 2, 0)


def test_a_map_follows_its_slices_into_their_reader():
    def f(x):
        a, b = gy.split(gy.sigmoid(x), 2, 1)
        return a * b

    x = normal(6, 32)
    assert count(planned(f, sigmoid(x[:, :16]) * sigmoid(x[:, 16:]), x), "nest") == 1


def test_costly_work_is_not_repeated_through_a_broadcast():
    x, y = normal(40, 1), normal(40, 24)
    plan = planned(lambda x, y: gy.exp(x) * y, np.exp(x) * y, x, y)
    assert re.search(r"nest \[1,40\]\n.*\n.*exp", plan)


def test_the_parts_of_a_concat_are_stored_in_place():
    x, y = normal(5, 24), normal(5, 40)
    expected = np.concatenate([np.tanh(x), y * y], 1)
    plan = planned(lambda x, y: gy.concat([gy.tanh(x), y * y], 1), expected, x, y)
    assert count(plan, "store") == 2


def test_the_gradients_of_slices_add_into_one_buffer():
    x, expected = normal(64), np.zeros(64)
    for start in (0, 5, 20):
        expected[start : start + 30] += np.cos(x[start : start + 30])
    f = gy.grad(lambda x: sum(gy.sin(x[start : start + 30]).sum() for start in (0, 5, 20)))
    assert len(re.findall(r"load 0\n", planned(f, expected, x))) == 1


def test_a_large_softmax_keeps_its_temporaries_in_a_part():
    x = normal(300, 200)
    plan = planned(gy.softmax, np.exp(x) / np.exp(x).sum(1, keepdims=True), x)
    assert count(plan, "rows 300") == 1
    assert not re.search(r"^nest", plan, re.MULTILINE)


def products_in_loops(plan):
    """The sizes of each product that stands in a loop, and its depth."""
    found, loops = [], []
    for line in plan.splitlines():
        depth = len(line) - len(line.lstrip())
        loops = [outer for outer in loops if outer < depth] + [depth] * ("loop " in line)
        if loops and (product := re.search(r"product \[\w+,(\d+)\] over (\d+)", line)):
            found.append((int(product[1]), int(product[2])))
    return found


def test_only_the_states_half_of_a_joined_product_stays_in_the_loop():
    def f(w, xs, h):
        return gy.scan(lambda h, x: (gy.tanh(gy.concat([x, h], 1) @ w), None), h, xs)[0]

    w, xs, first = normal(24 + 40, 40) / 8, normal(9, 6, 24), normal(6, 40)
    h = first
    for x in xs:
        h = np.tanh(np.concatenate([x, h], 1) @ w)
    assert products_in_loops(planned(f, h, w, xs, first)) == [(40, 40)]


def test_a_loss_in_a_loop_does_not_keep_it_on_one_core():
    def f(w, xs):
        def step(state, x):
            h = gy.tanh(state[0] @ w + x)
            return (h, state[1] + (h * h).mean()), None

        return gy.scan(step, (gy.zeros_like(xs[0]), 0.0), xs)[0][1]

    w, xs = normal(48, 48) / 8, normal(30, 16, 48)
    h, total = np.zeros((16, 48)), 0
    for x in xs:
        h = np.tanh(h @ w + x)
        total += (h * h).mean()
    with gy.Context(threads=2):
        assert re.search(r"^rows 16 .*\n(  .*\n)*  loop", planned(f, total, w, xs), re.MULTILINE)


def test_inputs_whose_open_sizes_meet_share_their_rows():
    def f(w, xs, masks):
        def step(h, pair):
            return gy.tanh(h @ w + pair[0]) * pair[1][:, None], None

        return gy.scan(step, gy.zeros_like(xs[0]), (xs, masks))[0]

    w, xs, masks = normal(48, 48) / 8, normal(30, 16, 48), normal(30, 16)
    h, varying = np.zeros((16, 48)), {"xs": [1], "masks": [1]}
    for x, mask in zip(xs, masks):
        h = np.tanh(h @ w + x) * mask[:, None]
    with gy.Context(threads=2):
        plan = planned(f, h, w, xs, masks, varying=varying)
        assert re.search(r"^rows .*\n(  .*\n)*  loop", plan, re.MULTILINE)
        with pytest.raises(gy.InvalidError, match=r"mul: sizes differ.*15.*16"):
            gy.function(f, varying=varying)(w, xs, masks[:, 1:])


def test_a_size_check_in_a_branch_stays_there():
    f = gy.function(
        lambda x, y, adds: gy.cond(adds, lambda: x + y, lambda: x), varying={"x": [0], "y": [0]}
    )
    assert_close(f(np.ones(3), np.ones(5), np.False_), np.ones(3))


@pytest.mark.parametrize("swapped", [False, True])
def test_products_of_repeated_rows_are_taken_of_their_table(swapped):
    def loss(table, w, i, weights):
        rows = gy.gather(table, i)
        return (gy.sin((gy.swapaxes(rows, 0, 1) if swapped else rows) @ w) * weights).sum()

    def f(*arguments):
        by_table, by_w = gy.grad(loss, (0, 1))(*arguments)
        return gy.concat([by_table.to_dense(), by_w.T])

    table, w, weights = normal(7, 12), normal(12, 20), normal(30, 30, 20)
    i = np.random.default_rng(0).integers(0, 6, (30, 30))
    table[6] = np.nan  # which nothing looks up
    shown = i.T if swapped else i
    slopes = np.cos(table[shown] @ w) * weights
    by_table = np.zeros_like(table)
    np.add.at(by_table, shown, slopes @ w.T)
    expected = np.concatenate([by_table, np.einsum("abk,abn->nk", table[shown], slopes)])
    products = re.findall(r"product \[(\d+),(\d+)\] over (\d+)", planned(f, expected, table, w, i, weights))
    assert [sorted(map(int, sizes)) for sizes in products] == [[7, 12, 20]] * 3


@pytest.mark.parametrize("batch", [1, 8])
def test_a_convolutions_windows_exist_only_a_part_at_a_time(batch):
    def loss(kernel, x):
        return gy.sin(gy.convolve(x, kernel, padding="causal")).sum()

    kernel, x = normal(3, 16, 16) / 7, normal(batch, 4096 // batch, 16)
    padded = np.pad(x, [(0, 0), (2, 0), (0, 0)])
    windows = np.stack([padded[:, k : k + x.shape[1]] for k in range(3)], 2)
    slopes = np.cos(np.einsum("btkc,kcn->btn", windows, kernel))
    f = gy.function(gy.grad(loss))
    assert_close(f(kernel, x), np.einsum("btkc,btn->kcn", windows, slopes), 1e-10)
    windows = re.findall(r"\[(\d+),(\d+),3,16\] = gather", f.text(kernel, x))
    assert windows and all(int(rows) * int(steps) <= 512 for rows, steps in windows)


def test_a_row_that_is_never_looked_up_gets_no_gradient_from_an_infinite_weight():
    w = np.ones((8, 8))
    w[0, 0] = np.inf
    slope = gy.grad(lambda table, w, i: gy.tanh(gy.gather(table, i) @ w).sum())
    found = gy.function(lambda *given: slope(*given).to_dense())(np.ones((4, 8)), w, np.arange(40) % 2)
    assert_close(found[2:], np.zeros((2, 8)))


def test_a_users_check_of_sizes_comes_before_the_compilers():
    def f(x, y):
        gy.check(x.shape[0] == y.shape[0], "one label for each row")
        return x + y

    with pytest.raises(gy.CheckError, match="one label for each row"):
        gy.function(f, varying={"x": [0], "y": [0]})(np.ones(3), np.ones(5))


@pytest.mark.parametrize("scatters", [False, True])
def test_positions_are_checked_in_padding_that_is_skipped(scatters):
    def f(table, w, i, lengths):
        rows = gy.gather(table, i % 500 if scatters else i) @ w
        rows = gy.where(gy.sequence_mask(lengths, 20)[:, :, None], rows, 0)
        return gy.scatter_add(table, i.reshape(-1), rows.reshape(-1, 8)) if scatters else rows

    lengths = np.arange(12)
    arguments = np.ones((500, 8)), np.ones((8, 8)), np.where(np.arange(20) < lengths[:, None], 1, 999), lengths
    assert "packed_table" in gy.function(f).text(*arguments)
    with pytest.raises(gy.OutOfRangeError, match="index 999"):
        gy.function(f)(*arguments)


@pytest.mark.parametrize("batch_major", [False, True])
def test_a_loop_looks_up_a_small_tables_rows_as_it_goes(batch_major):
    def f(table, i, h):
        rows = gy.gather(table, i)
        xs = gy.swapaxes(rows, 0, 1) if batch_major else rows
        return gy.scan(lambda h, x: (gy.tanh(h + x), None), h, xs)[0]

    table, i, h = normal(7, 32), np.random.default_rng(0).integers(0, 7, (9, 9)), np.zeros((9, 32))
    for row in i.T if batch_major else i:
        h = np.tanh(h + table[row])
    assert re.search(r"^  nest.*\n.*position", planned(f, h, table, i, 0 * h), re.MULTILINE)
    i[4, 5] = 7
    with pytest.raises(gy.OutOfRangeError, match="gather: index 7 is out of range for size 7$"):
        gy.function(f)(table, i, h)
