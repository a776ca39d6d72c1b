"""Grouped and transposed convolution, against sums that are written out."""

import itertools

import gyre as gy
import numpy as np
import pytest
from derivatives import check_derivatives, check_transforms
from support import assert_close, assert_same, normal

# The sizes of the larger side, of the window, the strides and the dilations.
GEOMETRIES = [
    ((8,), (3,), (1,), (1,)),
    ((11,), (3,), (3,), (2,)),
    ((7,), (2,), (4,), (1,)),
    ((6, 7), (3, 2), (2, 1), (1, 3)),
]
# Channels, filters and groups: plain, grouped, depthwise, and depthwise with two filters each.
GROUPINGS = [(3, 2, 1), (4, 6, 2), (3, 3, 3), (2, 4, 2)]


def as_matrix(sizes, kernel, groups, padding, stride, dilation):
    """The convolution as a tensor [outputs..., filters, inputs..., C]. The padding "trailing" is
    all at the end."""
    taps, (channels, filters) = np.array(kernel.shape[:-2]), kernel.shape[-2:]
    sizes, spans = np.array(sizes), (taps - 1) * dilation + 1
    counts = (sizes - (spans if padding == "valid" else 1)) // stride + 1
    centred = np.maximum((counts - 1) * stride + spans - sizes, 0) // 2
    before = {"same": centred, "causal": spans - 1}.get(padding, 0)
    matrix = np.zeros((*counts, filters, *sizes, channels * groups))
    for out, tap, f in itertools.product(np.ndindex(*counts), np.ndindex(*taps), range(filters)):
        at = np.multiply(out, stride) + np.multiply(tap, dilation) - before
        first = f // (filters // groups) * channels
        if (at >= 0).all() and (at < sizes).all():
            matrix[*out, f, *at, first : first + channels] = kernel[*tap, :, f]
    return matrix


@pytest.mark.parametrize("padding", ["valid", "same", "causal"])
@pytest.mark.parametrize(("channels", "filters", "groups"), GROUPINGS)
@pytest.mark.parametrize(("sizes", "taps", "stride", "dilation"), GEOMETRIES)
def test_values(run, sizes, taps, stride, dilation, channels, filters, groups, padding):
    how = {"groups": groups, "padding": padding, "stride": stride, "dilation": dilation}
    x, kernel = normal(2, *sizes, channels), normal(*taps, channels // groups, filters, seed=1)
    inner, rank = list(range(-len(sizes) - 1, 0)), len(sizes) + 1
    y = np.tensordot(x, as_matrix(sizes, kernel, **how), (inner, inner))
    back = how | {"padding": "trailing"} if padding == "causal" else how

    def both(x, y, kernel):
        spread = gy.convolve_transpose(y, kernel, output_size=sizes, **how)
        return gy.convolve(x, kernel, **how), spread

    convolved, spread = run(both, x, y, kernel)
    assert_same(convolved, y)
    assert_same(spread, np.tensordot(y, as_matrix(sizes, kernel, **back), rank))


@pytest.mark.parametrize("f", [gy.convolve, gy.convolve_transpose])
@pytest.mark.parametrize(("channels", "filters", "groups"), GROUPINGS)
def test_derivatives(run, f, channels, filters, groups):
    shapes = (
        (2, 4, 3, channels if f is gy.convolve else filters),
        (3, 2, channels // groups, filters),
    )
    count = np.prod(shapes[0])

    def of_both(z):
        x, kernel = z[:count].reshape(shapes[0]), z[count:].reshape(shapes[1])
        return f(x, kernel, groups=groups, stride=(2, 1), padding="same")

    check_derivatives(run, of_both, normal(count + np.prod(shapes[1])))
    check_transforms(run, of_both, normal(3, count + np.prod(shapes[1])))


@pytest.mark.parametrize("padding", ["valid", "same", "causal"])
@pytest.mark.parametrize(("channels", "filters", "groups"), GROUPINGS[:3])
def test_run_time_sizes(channels, filters, groups, padding):
    kernel = normal(3, 2, channels // groups, filters)
    how = {"groups": groups, "padding": padding, "stride": (2, 3)}

    def there_and_back(x):
        y = gy.convolve(x, kernel, **how)
        fitted = gy.convolve_transpose(y, kernel, output_size=x.shape[1:3], **how)
        return fitted, gy.convolve_transpose(y, kernel, **how)

    compiled = gy.function(there_and_back, varying={"x": [0, 1, 2]})
    for shape in [(2, 6, 7), (1, 3, 2), (0, 4, 4)]:
        x = normal(*shape, channels)
        for ours, eager in zip(compiled(x), there_and_back(x), strict=True):
            assert_same(ours, eager)


@pytest.mark.parametrize(("padding", "size"), [("valid", 13), ("same", 12), ("causal", 12)])
def test_the_layers_and_their_default_sizes(run, padding, size):
    x, how = normal(2, 4, 6, dtype=np.float32), {"groups": 2, "stride": 3, "padding": padding}
    y = run(lambda x: gy.conv1d_transpose(x, "up", 4, 4, bias=0.5, **how), x)
    kernel = gy.variables()["up/kernel"]
    assert y.shape == (2, size, 4)
    assert_close(y, np.asarray(gy.convolve_transpose(x, kernel, output_size=size, **how)) + 0.5)
    assert gy.conv2d_transpose(x[None], "square", 4, (1, 4), **how).shape[2:] == (size, 4)
    gy.conv2d(x[None], "down", 4, 2, **how)
    shapes = {name: v.shape for name, v in gy.variables().items() if name.endswith("kernel")}
    expected = {"up": (4, 2, 6), "square": (1, 4, 2, 6), "down": (2, 2, 3, 4)}
    assert shapes == {f"{name}/kernel": shape for name, shape in expected.items()}


X = np.ones((1, 5, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gy.conv1d(X, "c", 6, 2, groups=3), "4 channels cannot be cut into 3 groups"),
        (lambda: gy.conv1d_transpose(X, "c", 3, 2, groups=2), "3 filters cannot be cut into 2"),
        (lambda: gy.convolve(X, np.ones((2, 2, 3)), groups=2), "3 filters cannot be cut into 2"),
        (lambda: gy.convolve(X, np.ones((2, 4, 2)), groups=2), r"must have shape \[2,2,2\]"),
        (lambda: gy.convolve_transpose(X, np.ones((2, 4, 3))), r"must have shape \[2,4,4\]"),
        (lambda: gy.conv1d(X, "c", 4, 2, groups=0), "groups cannot be 0"),
        (lambda: gy.conv1d(X, "c", 4, 2, groups=-2), "groups must be at least 1"),
        (lambda: gy.conv1d_transpose(X, "c", 4, 3, stride=2, output_size=10), r"\[11, 12\], not"),
        (lambda: gy.conv1d_transpose(X, "c", 4, 3, stride=2, output_size=13), r"\[11, 12\], not"),
        (lambda: gy.conv1d_transpose(X, "c", 4, 3, output_size=(7, 7)), "for each of 1 axes"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(gy.InvalidError, match=message):
        call()


def test_a_wrong_output_size_is_found_at_run_time():
    f = gy.function(lambda x: gy.conv1d_transpose(x, "c", 1, 3, output_size=7), varying={"x": 1})
    assert f(X).shape == (1, 7, 1)
    with pytest.raises(gy.Error, match="does not convolve to the size of its input"):
        f(X[:, 1:])
