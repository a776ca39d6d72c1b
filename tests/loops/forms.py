"""The ways to run a program. Each takes the inputs by name, and gives a list of arrays."""

import os
from dataclasses import replace
from unittest import mock

import gyre as gy
import numpy as np
from inputs import inputs
from source import arguments, source
from statements import AXES, HELPERS, WEIGHTS


class Form:
    """The program in a context of its own, which takes the `options`."""

    def __init__(self, program, skip="", eager=False, threads=1, **options):
        self.skip, self.eager = skip, eager
        self.context = gy.Context(seed=1, threads=threads, **{"device": "cpu"} | options)
        units, words, dtype = program.calls[0]["H"], program.calls[0]["V"], np.dtype(program.dtype)
        rng = np.random.default_rng(0)
        self.first_state = {
            "z": np.linspace(-0.5, 1, units, dtype=dtype),
            "w": (rng.normal(size=(units, units)) * 0.7 / np.sqrt(units)).astype(dtype),
            "n": np.int64(0),
        }
        given = inputs(program, 0) if program.has_variables else {}
        with self.context:
            self.state = {k: gy.Variable(x, name=k) for k, x in self.first_state.items()}
            self.weights = {k: gy.Variable(x, name=k) for k, x in given.items() if k in WEIGHTS}
            names = {"gy": gy, "np": np, "weights": self.weights, **self.state}
            names |= {"F": dtype, "H": units, "V": words, "J": units // 3}
            names |= {"P": rng.integers(0, units, units)}
            exec(HELPERS + source(program), names)
            varying = {
                name: [k for k, axis in enumerate(AXES[name]) if axis in program.varying]
                for name in arguments(program)
            }
            self.function = gy.function(names["program"], varying=varying, eager=eager)

    def __call__(self, given):
        """The program's results, and then the variables that it may have assigned."""
        with self.context, mock.patch.dict(os.environ, GYRE_SKIP_PASSES=self.skip):
            for name, variable in (self.weights | self.state).items():
                variable.assign((given | self.first_state)[name])
            return [np.asarray(x) for x in [*self.function(**given), *self.state.values()]]

    def text(self, given):
        with self.context, mock.patch.dict(os.environ, GYRE_SKIP_PASSES=self.skip):
            return self.function.text(**given)


class RowByRow:
    """Runs a program of the padded style on each row alone, cut to its length, with no passes.

    That involves no padding, so it is a truth that owes nothing to the way that rows are masked.
    """

    def __init__(self, program):
        self.form = Form(replace(program, varying=program.varying + "BT"), skip="all")
        self.axes = [AXES.get(name, "") for name in [*program.results, "loss", *program.wrt]]

    def __call__(self, given):
        rows = [self.form(self.row(given, k)) for k in range(len(given["L"]))]
        trips = len(given["S"])
        return [self.join(parts, axes, trips) for axes, *parts in zip(self.axes, *rows)]

    @staticmethod
    def row(given, k):
        cuts = {"B": slice(k, k + 1), "T": slice(given["L"][k])}
        return {
            name: x[(*(cuts.get(axis, slice(None)) for axis in AXES[name]), ...)]
            for name, x in given.items()
        }

    @staticmethod
    def join(parts, axes, trips):
        """Rows stand side by side. The loss and the weights' gradients are sums over them."""
        if axes.startswith("T"):
            parts = [np.pad(x, [(0, trips - len(x))] + [(0, 0)] * (x.ndim - 1)) for x in parts]
        return np.concatenate(parts, axes.index("B")) if "B" in axes else np.sum(parts, 0)
