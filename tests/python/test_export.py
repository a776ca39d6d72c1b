"""Functions exported as C."""

import ctypes
import re
import subprocess

import gyre as gy
import numpy as np
import pytest
from gyre._native import ffi, lib
from support import assert_close


def passing_100(rate):
    return gy.while_loop(lambda x: x < 100, lambda x: x * rate, 1.0)


APPLICATION = """
#include <stdio.h>
#include "fit.h"

int main(void) {
    static char memory[FIT_MEMORY_SIZE];
    const double x[] = {1, 2, 3, 4, 5, 6, 7, 8}, y[] = {1, 0, -1, 0};
    fit_state state = fit_initial;
    fit_outputs out;
    for (int rows = 2; rows <= 4; rows++) {
        fit_inputs in = {.batch_x = {x, {rows, 2}}, .batch_y = {y, {rows}}, .rate = 0.01};
        if (fit_run(&state, &in, &out, memory, sizeof memory, NULL) == FIT_OUT_OF_RANGE)
            return rows != 4;
        printf("%.17g %.17g %.17g %.17g\\n", out.loss, out.parts_0[1], state.w[0], state.w[1]);
    }
    return 1;
}
"""


def test_an_exported_step_trains_as_it_does_here(tmp_path):
    w = gy.Variable(np.array([0.5, -0.25]), name="w")

    @gy.function(varying={"batch": 0}, static="power")
    def step(batch, power, *, rate):
        loss, slope = gy.value_and_grad(lambda v: gy.mean((batch["x"] @ v - batch["y"]) ** power))(
            w.read()
        )
        w.assign(w - rate * slope)
        return {"loss": loss, "parts": (slope, None)}

    x, y = np.arange(1.0, 9).reshape(4, 2), np.array([1.0, 0, -1, 0])
    step.export(tmp_path / "fit", {"x": x[:3], "y": y[:3]}, 2, rate=1.0)
    assert_close(w, [0.5, -0.25])
    (tmp_path / "main.c").write_text(APPLICATION)
    subprocess.run(["cc", "main.c", "fit.c", "-lm"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "a.out"], capture_output=True, text=True, check=True)

    for rows, line in zip((2, 3), printed.stdout.splitlines(), strict=True):
        out = step({"x": x[:rows], "y": y[:rows]}, 2, rate=0.01)
        expected = [float(out["loss"]), float(out["parts"][0][1]), *np.asarray(w)]
        assert_close([float(word) for word in line.split()], expected, 1e-12)


def test_a_range_of_a_varying_size_has_that_sizes_bound(tmp_path):
    f = gy.function(lambda x: gy.arange(x.shape[0]) + x, varying={"x": 0})
    f.export(tmp_path / "numbered", np.ones(5000, np.int64))
    header = (tmp_path / "numbered.h").read_text()
    assert 5000 * 8 <= int(re.search(r"MEMORY_SIZE (\d+)", header)[1]) <= 4 * 5000 * 8


RAMP = """
#include <stdio.h>
#include "ramp.h"

int main(void) {
    static char memory[RAMP_MEMORY_SIZE];
    static double x[600];
    for (int i = 0; i < 600; i++) x[i] = i * i;
    for (int n = 0; n <= 600; n += n < 8 ? 1 : 592) {
        ramp_outputs out;
        if (ramp_run(&ramp_initial, &(ramp_inputs){{x, {n}}, 3}, &out, memory, sizeof memory, NULL))
            return 1;
        for (int i = 0; i < out.value.shape[0]; i++) printf("%.17g ", (double)out.value.data[i]);
        puts("");
    }
}
"""


@pytest.mark.parametrize(
    ("ramp", "most"),
    [
        (lambda m, x, k: m.arange(x.shape[0] - 1, -1, -1), 600),
        (lambda m, x, k: m.arange(x.shape[0], 2, -7), 86),
        (lambda m, x, k: m.arange(1, x.shape[0], 10), 60),
        (lambda m, x, k: m.arange(0, x.shape[0], k), 600),
        (lambda m, x, k: m.arange(x.shape[0], 0, -k), 600),
        (lambda m, x, k: m.arange(0.0, x.shape[0], 2), 300),
        (lambda m, x, k: x[::50], 12),
        (lambda m, x, k: x[k::4], 150),
        (lambda m, x, k: x[-2::-20][::3], 30),
    ],
)
def test_ranges_and_strided_slices_keep_a_close_bound(tmp_path, ramp, most):
    x = np.arange(600.0) ** 2
    gy.function(lambda x, k: ramp(gy, x, k), varying={"x": 0}).export(tmp_path / "ramp", x, 3)
    size = int(re.search(r"MEMORY_SIZE (\d+)", (tmp_path / "ramp.h").read_text())[1])
    assert size <= 3 * 8 * most + 256
    (tmp_path / "main.c").write_text(RAMP)
    subprocess.run(["cc", "main.c", "ramp.c", "-lm"], cwd=tmp_path, check=True)
    lines = subprocess.check_output([tmp_path / "a.out"], text=True).splitlines()
    for n, line in zip([*range(9), 600], lines, strict=True):
        assert [*map(float, line.split())] == ramp(np, x[:n], 3).tolist()


def layout_of_net(folder):
    subprocess.run(["cc", "-shared", "-fPIC", "net.c", "-o", "net.so", "-lm"], cwd=folder, check=True)
    net = ctypes.CDLL(folder / "net.so")
    return ffi.cast("gy_layout *", ctypes.addressof(ctypes.c_char.in_dll(net, "net_layout")))


def test_unnamed_optimizers_keep_their_states_apart(tmp_path, context):
    gy.Adam(0.5)
    a, b = (gy.Variable(np.ones(2), name=name) for name in "ab")
    first, second = gy.Adam(0.1), gy.Adam(0.2)

    @gy.function
    def step():
        first.minimize((a * a).sum())
        for _ in range(2):
            second.minimize((b * b).sum())

    step()
    step.export(tmp_path / "net")
    layout, state, path = layout_of_net(tmp_path), ffi.new("char[]", 4096), tmp_path / "state"
    expected = {name: np.asarray(v) for name, v in gy.variables().items()}
    gy.Checkpoint().write(path)
    step()
    for move in lib.gy_exported_state_load, lib.gy_exported_state_save:
        context._check(move(context._pointer, layout, state, bytes(path)))
    gy.Checkpoint.read(path).restore()
    assert sorted(int(x) for name, x in expected.items() if name.endswith("/step")) == [1, 2]
    for name, variable in gy.variables().items():
        assert_close(variable, expected[name])


def test_a_models_files_load_into_its_export(tmp_path, context):
    """Files have other names than this process does for what was made without a name."""
    gy.Adam(0.5)
    x, scale = np.ones((4, 2), np.float32), gy.Variable(np.ones(1, np.float32))

    def forward(x):
        return gy.dense(x, "out", 1) * scale

    model, adam = gy.Model(forward), gy.Adam(0.1)
    model.add_loss(gy.squared_error)

    def step(x):
        return adam.minimize(gy.mean((forward(x) - 3) ** 2))

    model.fit(adam, x, 3 * x[:, :1], batch_size=4, epochs=5, checkpoint_dir=tmp_path / "run")
    model.save(tmp_path / "weights")
    with model.weights:
        gy.function(step).export(tmp_path / "net", x)
    layout = layout_of_net(tmp_path)
    members = {ffi.string(m.name).decode(): m for m in layout.members[0 : layout.count]}

    for path, steps in [("weights", 0), ("run", 5)]:
        state = ffi.new("char[]", 4096)
        context._check(
            lib.gy_exported_state_load(context._pointer, layout, state, bytes(tmp_path / path))
        )
        assert ffi.cast("float *", state + members[scale.name].offset)[0] == np.asarray(scale) != 1
        assert ffi.cast("int64_t *", state + members["adam/step"].offset)[0] == steps


def doubling(x, **limit):
    return gy.grad(lambda x: gy.while_loop(lambda y: y < 100, lambda y: y * y, x, **limit))(x)


@pytest.mark.parametrize(
    "f, cause",
    [
        (lambda x, n: doubling(x), "while has no bound.*constant limit"),
        (lambda x, n: doubling(x, maximum_iterations=n), "while has no bound.*constant limit"),
        (lambda x, n: gy.exp(gy.zeros((n,)) + x), "give it a bound on the size"),
    ],
)
def test_a_missing_bound_names_its_cause(f, cause, tmp_path):
    with pytest.raises(gy.InvalidError, match=cause):
        gy.function(f).export(tmp_path / "open", 2.0, np.int64(3))


def test_export_says_what_it_refuses(tmp_path):
    with pytest.raises(gy.InvalidError, match="no bound"):
        gy.function(gy.grad(passing_100)).export(tmp_path / "slope", 2.0)
    with pytest.raises(gy.InvalidError, match="name"):
        gy.function(passing_100).export(tmp_path / "my model", 2.0)
    assert not list(tmp_path.iterdir())
