"""rfft, irfft and frames, against NumPy and finite differences."""

import subprocess

import gyre as gy
import numpy as np
import pytest
from derivatives import check_derivatives, check_transforms
from numpy.lib.stride_tricks import sliding_window_view
from support import assert_close, assert_same, normal

# One product, two stages, three and four; odd radices; and prime factors that need a convolution.
LENGTHS = [1, 2, 3, 8, 63, 127, 128, 254, 400, 1155, 2048, 2**14, 131, 262, 1009]
ERRORS = {np.float64: 4e-15, np.float32: 1e-6}


def assert_near(actual, expected, dtype=np.float64):
    """An error is measured against the largest entry, as it is for any fast transform."""
    unit = max(1, np.abs(expected).max(initial=0))
    assert_same(np.asarray(actual) / dtype(unit), (expected / unit).astype(dtype), ERRORS[dtype])


def assert_spectrum(actual, expected, dtype=np.float64):
    assert_near(
        np.stack([*map(np.asarray, actual)]), np.stack([expected.real, expected.imag]), dtype
    )


@pytest.mark.parametrize("dtype", ERRORS)
@pytest.mark.parametrize("n", LENGTHS)
def test_values(run, n, dtype):
    x, (real, imaginary) = normal(3, n, dtype=dtype), normal(2, 3, n // 2 + 1, dtype=dtype)
    spectrum, signal = run(lambda x, a, b: (gy.rfft(x), gy.irfft(a, b, n)), x, real, imaginary)
    assert_spectrum(spectrum, np.fft.rfft(x.astype(float)), dtype)
    assert not np.asarray(spectrum[1])[:, [0, -1] if n % 2 == 0 else 0].any()
    assert_near(signal, np.fft.irfft(real.astype(float) + 1j * imaginary, n), dtype)


def test_every_short_length():
    for n in range(1, 300):
        x = normal(n)
        spectrum = gy.rfft(x)
        assert_spectrum(spectrum, np.fft.rfft(x))
        assert_near(gy.irfft(*spectrum, n), x)


def test_a_long_prime_length():
    x = normal(100_003)
    assert_spectrum(gy.rfft(x), np.fft.rfft(x))


@pytest.mark.parametrize("axis", [0, 1, -1, -3])
def test_any_axis(run, axis):
    x, y = normal(2, 70, 3, 5)
    assert_spectrum(run(lambda x: gy.rfft(x, axis), x), np.fft.rfft(x, axis=axis))
    inverse = run(lambda x, y: gy.irfft(x, y, axis=axis), x, y)
    assert_near(inverse, np.fft.irfft(x + 1j * y, axis=axis))


@pytest.mark.parametrize("n", [1, 6, 7, 96, 139])
def test_a_spectrum_is_cut_or_padded(run, n):
    x, y = normal(2, 2, 20)
    assert_near(run(lambda x, y: gy.irfft(x, y, n), x, y), np.fft.irfft(x + 1j * y, n))


def test_rows_are_independent(run):
    assert [part.shape for part in run(gy.rfft, np.zeros((0, 128)))] == [(0, 65)] * 2
    x = normal(3, 128)
    x[1, 5] = np.nan
    real, imaginary = map(np.asarray, run(gy.rfft, x))
    assert np.isnan(real[1]).all()
    assert_spectrum((real[::2], imaginary[::2]), np.fft.rfft(x[::2]))


@pytest.mark.parametrize("n", [6, 75, 1024, 131])
def test_derivatives(run, n):
    check_derivatives(run, gy.rfft, normal(2, n))
    check_derivatives(run, lambda z: gy.irfft(z[0], z[1], n), n * normal(2, 2, n // 2 + 1), 1e-5)
    check_transforms(run, lambda x: gy.irfft(*gy.rfft(gy.frames(x, n, 5))[::-1]), normal(3, n + 9))


def test_lengths_that_are_known_only_at_run_time():
    def results(x):
        real, imaginary = gy.rfft(x)
        power = gy.grad(lambda x: gy.sin(gy.rfft(x)[1]).sum())(x)
        return (real, imaginary), gy.irfft(real, imaginary, x.shape[1]), power

    compiled = gy.function(results, varying={"x": [0, 1]})
    for rows, n in [(2, 5), (1, 1), (3, 21), (2, 42), (2, 64), (1, 331), (2, 700)]:
        x = normal(rows, n)
        spectrum, back, gradient = compiled(x)
        assert_spectrum(spectrum, np.fft.rfft(x))
        assert_close(back, x, 1e-13)
        assert_close(gradient, np.asarray(results(gy.constant(x))[2]), 1e-10)
    with pytest.raises(gy.InvalidError, match="at least one sample"):
        compiled(np.zeros((2, 0)))


@pytest.mark.parametrize(
    ("length", "step"), [(8, 2), (8, 3), (5, 5), (3, 7), (4, 1), (4, 2**50), (30, 4), (31, 4)]
)
def test_frames(run, length, step):
    x = normal(2, 30, 3)
    if length > 30:
        assert run(lambda x: gy.frames(x, length, step, 1), x).shape == (2, 0, length, 3)
        return
    expected = np.moveaxis(sliding_window_view(x, length, 1)[:, ::step], -1, 2)
    assert_same(run(lambda x: gy.frames(x, length, step, 1), x), expected)
    numbers = np.arange(30, dtype=np.int32)
    assert_same(gy.frames(numbers, length, step), sliding_window_view(numbers, length)[::step])
    check_derivatives(run, lambda x: gy.frames(x, length, step), normal(30))


def test_a_short_time_loss_on_clips_of_any_length():
    def loss(x):
        real, imaginary = gy.rfft(gy.frames(x, 128, 48) * np.hanning(128))
        return gy.sqrt(real**2 + imaginary**2).sum()

    def truth(x):
        return np.abs(np.fft.rfft(sliding_window_view(x, 128, 1)[:, ::48] * np.hanning(128))).sum()

    compiled = gy.function(gy.value_and_grad(loss), varying={0: [0, 1]})
    for shape in [(2, 128), (9, 1000), (1, 431)]:
        x, nudge = normal(*shape), 1e-6 * normal(*shape, seed=1)
        value, gradient = compiled(x)
        assert_close(value, truth(x), 1e-12)
        assert_close(
            (gradient * nudge).sum() * 2e6, 1e6 * (truth(x + nudge) - truth(x - nudge)), 1e-5
        )
    assert float(compiled(normal(2, 100))[0]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gy.rfft(np.ones((2, 0))), "rfft: .* at least one sample"),
        (lambda: gy.rfft(np.ones(4, np.int32)), "rfft: it takes floats"),
        (lambda: gy.rfft(np.ones(4), 1), "axis 1 is out of range"),
        (lambda: gy.rfft(np.float32(1)), "out of range for rank 0"),
        (lambda: gy.irfft(np.ones(4), np.ones(3)), "one type and shape"),
        (lambda: gy.irfft(np.ones(4), np.ones(4, np.float32)), "one type and shape"),
        (lambda: gy.irfft(np.ones(1), np.ones(1)), "at least one sample"),
        (lambda: gy.irfft(np.ones(4), np.ones(4), -1), "n must be at least 1"),
        (lambda: gy.frames(np.ones(4), 2, 0), "must be at least 1, not 2 and 0"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(gy.InvalidError, match=message):
        call()


APPLICATION = """
#include <stdio.h>
#include "filter.h"

int main(void) {
    static char memory[FILTER_MEMORY_SIZE];
    double x[300];
    for (int i = 0; i < 300; i++) x[i] = i * i % 17;
    filter_state state = filter_initial;
    filter_outputs out;
    if (filter_run(&state, &(filter_inputs){.x = x}, &out, memory, sizeof memory, NULL)) return 1;
    for (int i = 0; i < 3 * 131; i++) printf("%.17g ", out.y[i]);
    return 0;
}
"""


def test_exported_c_computes_the_same(tmp_path):
    x = np.arange(300.0) ** 2 % 17
    step = gy.function(lambda x: {"y": gy.irfft(*gy.rfft(gy.frames(x, 128, 64)), 131)})
    step.export(tmp_path / "filter", x)
    (tmp_path / "main.c").write_text(APPLICATION)
    subprocess.run(["cc", "main.c", "filter.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.check_output([tmp_path / "a.out"], text=True)
    expected = np.fft.irfft(np.fft.rfft(sliding_window_view(x, 128)[::64]), 131)
    assert_close(np.array(printed.split(), float), expected.ravel(), 1e-12)
