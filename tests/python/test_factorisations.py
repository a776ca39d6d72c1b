"""inv, qr, eigh and expm, against NumPy, SciPy and finite differences."""

import subprocess

import gyre as gy
import numpy as np
import pytest
import scipy.linalg
from derivatives import check_derivatives, check_transforms
from support import assert_close, assert_same, normal

TOLERANCES = {np.float64: 1e-11, np.float32: 2e-5}
FUNCTIONS = [gy.inv, gy.qr, gy.eigh, gy.expm]


def eigh_with_our_signs(a):
    values, vectors = np.linalg.eigh(a)
    peaks = np.take_along_axis(vectors, np.abs(vectors).argmax(-2, keepdims=True), -2)
    return values, vectors * np.sign(peaks)


def parts(result):
    return [np.asarray(x) for x in (result if isinstance(result, tuple) else [result])]


def rotation(n, seed=0):
    return np.linalg.qr(normal(n, n, seed=seed))[0]


TRUTHS = dict(zip(FUNCTIONS, [np.linalg.inv, np.linalg.qr, eigh_with_our_signs, scipy.linalg.expm]))


@pytest.mark.parametrize("dtype", TOLERANCES)
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (2, 3, 5, 5), (23, 23)])
@pytest.mark.parametrize("f", FUNCTIONS)
def test_values(run, f, shape, dtype):
    a = normal(*shape, dtype=dtype)
    for ours, theirs in zip(parts(run(f, a)), parts(TRUTHS[f](a.astype(float))), strict=True):
        assert_same(ours, theirs.astype(dtype), TOLERANCES[dtype])


@pytest.mark.parametrize("shape", [(3, 3), (2, 5, 5)])
@pytest.mark.parametrize("f", FUNCTIONS)
def test_derivatives(run, f, shape):
    check_derivatives(run, f, normal(*shape, seed=1) + np.eye(shape[-1]), 2e-6)


@pytest.mark.parametrize("f", FUNCTIONS)
def test_vmap_and_jvp(run, f):
    a = normal(3, 4, 4)
    check_transforms(run, f, a + (a - a.mT) * [[[0]], [[3]], [[40]]])


@pytest.mark.parametrize("f", FUNCTIONS)
def test_run_time_sizes(f):
    def both(a):
        return f(a), gy.grad(lambda x: gy.sin(f(x)[-1]).sum())(a)

    compiled = gy.function(both, varying={"a": [0, 1, 2]})
    for shape in [(2, 3, 3), (1, 6, 6), *([(2, 5, 2), (3, 2, 5)] if f is gy.qr else [])]:
        a = normal(*shape)
        result, gradient = compiled(a)
        for ours, theirs in zip(parts(result), parts(TRUTHS[f](a)), strict=True):
            assert_close(ours, theirs, 1e-10)
        assert_close(gradient, np.asarray(both(gy.constant(a))[1]), 1e-9)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
@pytest.mark.parametrize("f", FUNCTIONS)
def test_a_matrix_that_cannot_be_handled_gives_nan_and_spares_the_others(run, f, bad):
    a = 3 * normal(3, 4, 4)
    a[1, 2, 1] = bad
    for ours, theirs in zip(parts(run(f, a)), parts(TRUTHS[f](a[::2])), strict=True):
        assert np.isnan(ours[1]).all()
        assert_close(ours[::2], theirs, 1e-10)
    slope = gy.grad(lambda x: (f(x)[-1] if f in (gy.qr, gy.eigh) else f(x)).sum())
    assert_close(np.asarray(run(slope, a))[::2], np.asarray(slope(a[::2])), 1e-9)


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)])
@pytest.mark.parametrize("f", FUNCTIONS)
def test_empty_tensors(run, f, shape):
    shapes = {gy.qr: [shape, shape], gy.eigh: [shape[:-1], shape]}.get(f, [shape])
    assert [x.shape for x in parts(run(f, np.zeros(shape)))] == shapes


@pytest.mark.parametrize("f", FUNCTIONS)
def test_mistakes(f):
    with pytest.raises(gy.InvalidError, match=f"{f.__name__}: .* is not a (square )?matrix"):
        f(np.ones(3))
    with pytest.raises(gy.InvalidError, match="does not hold floats"):
        f(np.ones((3, 3), np.int32))
    if f is not gy.qr:
        with pytest.raises(gy.InvalidError, match="not a square matrix"):
            f(np.ones((3, 2)))


def test_a_singular_matrix_has_no_inverse(run):
    assert np.isnan(run(gy.inv, np.ones((3, 3)))).all()


@pytest.mark.parametrize("shape", [(7, 3), (2, 3, 7), (5, 1), (1, 5)])
def test_qr_of_oblong_matrices(run, shape):
    a = normal(*shape)
    for ours, theirs in zip(run(gy.qr, a), np.linalg.qr(a), strict=True):
        assert_same(ours, theirs)
    check_derivatives(run, gy.qr, a)


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_qr_stays_orthonormal_whatever_the_rank_and_scale(scale):
    deficient = normal(9, 2) @ normal(2, 5)
    for a in [scipy.linalg.hilbert(12), deficient, np.zeros((4, 3)), np.triu(normal(4, 4))]:
        q, r = parts(gy.qr(a * scale))
        assert_close(q.T @ q, np.eye(len(r)), 1e-14)
        assert_close(q @ (r / scale), a, 1e-14)
        assert not np.tril(r, -1).any()


@pytest.mark.parametrize("scale", [1e-200, 1, 1e200])
def test_eigh_of_hard_matrices(scale):
    wilkinson = np.diag(np.abs(np.arange(-10.0, 11))) + np.eye(21, k=1) + np.eye(21, k=-1)
    grades, u = 10.0 ** np.arange(-40, 1, 4), rotation(6)
    graded = np.outer(grades, grades) * (1 + np.eye(11))
    repeated = u * [1, 1, 1, 2, 2, -3] @ u.T
    plain = [np.ones((30, 30)), np.zeros((3, 3)), np.diag([3.0, 1, 2]), np.eye(8)[::-1]]
    for a in [wilkinson, graded, graded[::-1, ::-1], repeated, scipy.linalg.hilbert(14), *plain]:
        values, vectors = parts(gy.eigh(a * scale))
        assert_close(values / scale, np.linalg.eigvalsh(a), 1e-13)
        assert_close(vectors.T @ vectors, np.eye(len(a)), 1e-13)
        assert_close(vectors * (values / scale) @ vectors.T, a, 1e-13)


@pytest.mark.parametrize("dtype", TOLERANCES)
def test_the_gradient_of_eigh_at_repeated_values(run, dtype):
    u, weights = rotation(4), normal(4, 4, seed=1)

    def loss(a, eigh=gy.eigh):
        values, vectors = eigh(a)
        plane = vectors[:, :2] @ vectors[:, :2].T  # the same for any turn within it
        return (values**3).sum() + (plane * weights.astype(a.dtype)).sum()

    for a in (u * [1, 1, 2, 4] @ u.T, np.diag([1.0, 1, 2, 4])):
        nudges = 1e-6 * np.eye(16).reshape(16, 4, 4)
        ends = [[loss(a + sign * n, np.linalg.eigh) for n in nudges] for sign in (1, -1)]
        expected = (np.subtract(*ends) / 2e-6).reshape(4, 4)
        assert_close(run(gy.grad(loss), a.astype(dtype)), expected, 1e-4)


def test_expm_squares_each_matrix_as_often_as_it_needs(run):
    skew = normal(4, 4) - normal(4, 4).T
    a = np.stack([0 * skew, 1e-9 * skew, skew, 300 * skew, skew - 90 * np.eye(4), 150 * np.eye(4)])
    # Taylor's series in long doubles: the error of LAPACK's eigenvalues is near the tolerance.
    term = truths = np.eye(4, dtype=np.longdouble)
    for n in range(1, 30):
        term = term @ (a.astype(np.longdouble) / 2**10) / n
        truths = truths + term
    for _ in range(10):
        truths = truths @ truths
    for ours, expected in zip(np.asarray(run(gy.expm, a)), truths):
        assert np.abs(ours - expected).max() < 1e-12 * np.abs(expected).max()
    cotangent = normal(*a.shape, seed=1)
    gradient = np.asarray(run(gy.grad(lambda x: (gy.expm(x) * cotangent).sum()), a))
    for ours, matrix, dy in zip(gradient, a, cotangent):
        expected = scipy.linalg.expm_frechet(matrix.T, dy)[1]
        assert np.abs(ours - expected).max() < 1e-11 * np.abs(expected).max()
    check_derivatives(run, gy.expm, a[2:4] * [[[1]], [[0.02]]])


def test_expm_is_not_misled_by_a_large_norm():
    expected = [[np.e, 1e12 * np.sinh(1)], [0, 1 / np.e]]
    assert_close(gy.expm(np.array([[1, 1e12], [0, -1]])), expected, 1e-14)


APPLICATION = """
#include <stdio.h>
#include "factors.h"

int main(void) {
    static char memory[FACTORS_MEMORY_SIZE];
    factors_state state = factors_initial;
    factors_outputs out;
    factors_inputs in = {.a = (const double[]){%s}};
    if (factors_run(&state, &in, &out, memory, sizeof memory, NULL)) return 1;
    for (int i = 0; i < 32; i++) printf("%%.17g ", out.both[i]);
    return 0;
}
"""


def test_exported_c_computes_the_same(tmp_path):
    def mixed(a):
        (q, r), (values, vectors) = gy.qr(a), gy.eigh(a)
        return q + r + values * vectors + gy.inv(a) + gy.expm(4 * (a - a.T))

    def both(a):
        return {"both": gy.stack([mixed(a), gy.grad(lambda x: gy.sin(mixed(x)).sum())(a)])}

    a = normal(4, 4)
    gy.function(both).export(tmp_path / "factors", a)
    (tmp_path / "main.c").write_text(APPLICATION % ", ".join(map(str, a.ravel().tolist())))
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, "main.c", "factors.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True)
    assert_close(np.array(printed.split(), float), np.ravel(both(gy.constant(a))["both"]), 1e-10)
