"""The ops that have kernels of their own, vmap and forward mode give the same in exported C."""

import ctypes
import subprocess

import gyre as gy
import numpy as np
import pytest
from support import assert_same, normal


def results(x):
    def smooth(x):
        drawn = gy.random_gamma(x * x) + gy.random_truncated_normal(x, x + 1)
        return (gy.lgamma(x) + gy.cumprod(x) + drawn + gy.sort(x)).sum()

    counts = gy.random_poisson(20 * x * x) + gy.random_integers(-9, 2**40, x.shape)
    counts += gy.random_permutation(x.shape[0]) + gy.searchsorted(gy.sort(x), x)
    narrow = gy.lgamma(x.astype(np.float32)).astype(np.float64)
    return gy.concat([gy.grad(smooth)(x), counts.astype(np.float64), narrow])


def transforms(x):
    def halve(a):
        return gy.while_loop(
            lambda h: h * h > 0.01, lambda h: gy.sin(h) / 2, a, 50
        ) + gy.random_uniform(dtype=np.float64)

    curvature = gy.hessian(lambda y: gy.vmap(halve)(y).sum() ** 2)(x)
    return gy.concat([gy.vmap(gy.grad(halve))(x), gy.jvp(gy.cumprod, (x,), (x,))[1], curvature[3]])


@pytest.mark.parametrize("program", [results, transforms])
def test_exported_code_agrees_with_the_library(tmp_path, program):
    x, f = normal(20), gy.function(program)
    f.export(tmp_path / "ops", x)
    command = "cc -std=c11 -Wall -Werror -shared -fPIC ops.c -o ops.so -lm"
    subprocess.run(command.split(), cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "ops.so"))
    memory = ctypes.create_string_buffer(library.ops_memory_size())
    counter, found = ctypes.c_int64(0), ctypes.POINTER(ctypes.c_double)()
    given, size = ctypes.c_void_p(x.ctypes.data), ctypes.c_size_t(len(memory))
    assert library.ops_run(*map(ctypes.byref, (counter, given, found)), memory, size, None) == 0
    assert_same(np.array(found[:60]), f(x))
