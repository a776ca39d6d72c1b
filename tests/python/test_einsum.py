"""einsum against NumPy's."""

import re

import gyre as gy
import numpy as np
import pytest
from support import assert_close, assert_same, differences, normal

# Each operand's shape is written as its digits.
CASES = """
ij,jk->ik 23 34; ij,jk 23 34; ij,jk->ki 23 34; ji 23; ii 33; ii->i 33; iji->ji 232; iii 222; ij-> 23
i,i 3 3; i,j 2 3; ij,j 23 3; i,ij 2 23; bi,bi->b 23 23; ij,ji->ij 23 32; ,ij . 23; -> .; aB,Bc,Z 23 34 2
bij,bjk->bik 523 534; bqhd,bkhd->bhqk 2345 2645; abcd,dbe->eca 2345 536; ijk,kl->l 234 45; iij,jkk->ik 223 344
...ij,...jk 5123 434; i...j,j->...i 2453 3; ...->... 23; ...ii->...i 433; ...,... 21 3; i...,...->i... 23 .
ij,jk->ik 21 34; ij,ij->j 13 23; ij,ij 21 13; ij,jk->ik 20 04; ij,jk->ik 03 34; i,i 0 1; ii 11
ij,jk,kl->il 23 34 45; i,i,i 3 3 3; ij,ik,il->jkl 52 53 54; ab,cd,bc,de,ea 23 45 34 56 62; bi,ijk,bj->bk 52 234 53
abcd,efgh,a,e->bcdfgh 2121 1212 2 1; abcdefgh,abcdefgi->hi 21212122 21212123
"""


def case(text, dtype=np.float64):
    equation, *shapes = text.split()
    sizes = [map(int, shape.strip(".")) for shape in shapes]
    return equation, [normal(*size, seed=i).astype(dtype) for i, size in enumerate(sizes)]


@pytest.mark.parametrize("text", re.split(r"; |\n", CASES.strip()))
def test_values(text):
    equation, operands = case(text)
    expected = np.einsum(equation, *operands)
    assert_same(gy.einsum(equation, *operands), expected)
    assert_same(gy.function(lambda xs: gy.einsum(equation, *xs))(operands), expected)
    axes = [axis for axis, size in enumerate(operands[0].shape) if size != 1]
    with_open_sizes = gy.function(lambda x, xs: gy.einsum(equation, x, *xs), varying={"x": axes})
    assert_same(with_open_sizes(operands[0], operands[1:]), expected)


def test_generated_equations():
    random = np.random.default_rng(0)
    for _ in range(300):
        sizes = dict(zip("abcdeF", random.integers(1, 4, 6)))
        terms = ["".join(random.choice([*sizes], random.integers(5))) for _ in range(random.integers(1, 6))]
        result = random.permutation(sorted(set("".join(terms))))[: random.integers(4)]
        equation = " , ".join(terms) + ("" if random.random() < 0.3 else " -> " + "".join(result))
        operands = [random.normal(size=[sizes[label] for label in term]) for term in terms]
        assert_same(gy.einsum(equation, *operands), np.einsum(equation, *operands), 1e-11)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.int64, np.uint8, bool])
def test_types(run, dtype):
    a, b = np.random.default_rng(0).integers(0, 2, (2, 3, 3)).astype(dtype)
    for equation in "ij,jk", "ij,kk->i", "ij,ij->ij":
        assert_same(run(lambda a, b: gy.einsum(equation, a, b), a, b), np.einsum(equation, a, b))
    assert_same(gy.einsum("ij,ij,->j", a, b > 0, True), np.einsum("ij,ij->j", a, b))


@pytest.mark.parametrize("text", ["bij,bjk->kib 223 232", "iij,jk,k 223 32 2", "...i,i...->... 23 31"])
def test_gradients(run, text):
    equation, operands = case(text)

    def f(*xs):
        return gy.sin(gy.einsum(equation, *xs)).sum()

    for i, x in enumerate(operands):
        expected = differences(lambda x: f(*operands[:i], x, *operands[i + 1 :]), x)
        assert_close(run(gy.grad(f, i), *operands), expected)


def test_a_chain_is_made_of_small_products():
    """From left to right, or all at once, it would need tensors of [1000, 1000] or more."""
    tall, vector = np.ones((1000, 2)), np.ones(1000)
    f = gy.function(lambda a, b, c, v: gy.einsum("ia,ja,jb,kb,k->i", a, b, b, c, v))
    text = f.text(tall, tall, tall, vector)
    assert "matmul" in text and "1000,1000" not in text
    assert_same(f(tall, tall, tall, vector), np.full(1000, 4e6))
    assert_same(gy.einsum(",".join(["i"] * 100), *[np.ones(3)] * 100), 3.0)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("ij,jk 23", "for 2 operands, not 1"),
        ("ij 234", r"operand 0 is f64\[2,3,4\].*2 labels"),
        ("...ij 2", "operand 0"),
        ("ij,jk 23 45", r"'j' has size 3, but in operand 1, f64\[4,5\], it has size 4"),
        ("ii 13", "'i' has size 1"),
        ("...,... 2 3", r"'\.\.\.' has size 2"),
        ("i1 22", "character 2"),
        ("i..j 22", "character 2"),
        ("i-j 22", "character 2"),
        ("...i... 22", "two ellipses"),
        ("ij->k 22", "label 'k'"),
        ("ij->ii 22", "label 'i' twice"),
        ("ij->i->j 22", "more than one result"),
        ("...i->i 22", r'needs a "\.\.\."'),
        ("abcde,fghij 11111 11111", "at most 8 axes"),
        ("i", "no operand"),
    ],
)
def test_a_mistake_is_named(run, text, words):
    equation, operands = case(text)
    with pytest.raises(gy.InvalidError, match="einsum: .*" + words):
        run(lambda xs: gy.einsum(equation, *xs), operands)


def test_types_and_open_sizes_must_agree():
    with pytest.raises(gy.InvalidError, match="einsum.*f64.*f32"):
        gy.einsum("i,i", np.ones(2), np.ones(2, np.float32))
    with pytest.raises(TypeError, match="equation"):
        gy.einsum(np.ones(2), [0])
    dot = gy.function(lambda a, b: gy.einsum("i,i", a, b), varying={"a": 0, "b": 0})
    with pytest.raises(gy.InvalidError, match="einsum.*sizes differ"):
        dot(np.ones(2), np.ones(3))
