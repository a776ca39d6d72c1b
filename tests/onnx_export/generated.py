"""Exports the generated programs of tests/random and tests/loops, and compares what a reader of the
model gives with Gyre's own results. `scripts/onnx-export` runs this."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import gyre as gy
import numpy as np
from check import NOT_SMOOTH, Comparison, distance, transforms
from forms import Form
from generate import generate
from inputs import poison
from readers import Imported, Runtime
from source import source

READERS = {"onnxruntime": Runtime, "gyre": Imported}
AGREES, UNSTEADY, NOT_A_PROGRAM = "agrees", "is too unsteady to compare", "does not run in Gyre"

# ---- tests/random: small programs that use every op, against eager evaluation

DTYPES = dict(zip(["f32", "f64", "i32", "i64", "u8", "bool"], ["f4", "f8", "i4", "i8", "u1", "?"]))


def arrays(fields):
    return {
        name: np.frombuffer(bytes.fromhex(data), DTYPES[dtype]).reshape(shape)
        for name, dtype, shape, data in fields
    }


def tolerance_of(calls):
    """That of tests/random, which counts relative to a tensor's largest element or to 1."""
    is_single = any(x.dtype == np.float32 for x in (calls[0][0] | calls[0][2]).values())
    return 2e-4 if is_single else 1e-11


def run_random(reader, calls, shake=lambda x: x):
    """Each result and each assigned variable, with a name and what it should be."""
    found = []
    for call, (given, results, variables) in enumerate(calls):
        outputs = reader(**{name: shake(x) for name, x in given.items()})
        named = [*zip(results, outputs, results.values(), strict=True)]
        named += [(name, x, variables[name[len("state/") :]]) for name, x in reader.state.items()]
        found += [(f'call {call}, "{name}"', x, expected) for name, x, expected in named]
    return found


def difference(x, expected, tolerance):
    if (x.dtype, x.shape) != (expected.dtype, expected.shape):
        return f"is {x.dtype}{x.shape} and not {expected.dtype}{expected.shape}"
    off = distance(x, expected)
    return f"is off by {off:.3g}" if off > tolerance * np.abs(expected * 1.0).max(initial=1) else ""


def shaker(seed, step):
    rng = np.random.default_rng(seed)
    return (
        lambda x: (x + step * rng.uniform(-1, 1, x.shape)).astype(x.dtype)
        if x.dtype.kind == "f"
        else x
    )


def check_random(seed, reader, path):
    written = subprocess.run(
        [os.environ["GYRE_WRITE_RANDOM"], str(seed), path], capture_output=True, text=True
    )
    if written.returncode:
        return f"is not exported: {written.stderr.strip()}"
    calls = [[*map(arrays, json.loads(line))] for line in written.stdout.splitlines()]
    tolerance, found = tolerance_of(calls), run_random(reader(path), calls)
    for k, (name, x, expected) in enumerate(found):
        if fault := difference(x, expected, tolerance):
            # A program may magnify rounding, or a decision may stand on a knife's edge.
            moved = (run_random(reader(path), calls, shaker(n, tolerance / 100)) for n in range(8))
            is_unsteady = any(difference(again[k][1], x, tolerance) for again in moved)
            return UNSTEADY if is_unsteady and "off by" in fault else f"{name} {fault}"
    return AGREES


# ---- tests/loops: loops of realistic sizes, against the program compiled with no passes

COUNTER = "state/random/counter"


class Exported:
    """A form of a program, as tests/loops has them. Each call starts from the same variables."""

    eager = False

    def __init__(self, program, reader, path):
        self.program, self.reader, self.path = program, reader, path
        self.form, self.model = Form(program), None
        self.form(poison(program))  # as the reference has, or their draws would differ

    def __call__(self, given):
        form, counter = self.form, self.model.state.get(COUNTER) if self.model else None
        with form.context:
            for name, variable in (form.weights | form.state).items():
                variable.assign((given | form.first_state)[name])
            form.function.export_onnx(self.path, **given)
        self.model = self.reader(self.path)
        self.model.state = {} if counter is None else {COUNTER: counter}
        results = self.model(**given)
        return results + [
            self.model.state.get(f"state/{k}", x) for k, x in form.first_state.items()
        ]


def check_loops(seed, reader, path):
    program = generate(seed)
    variant = [None, None, "vmap", None, "jvp"][seed % 5]
    return check_loop_program(transforms(program)[variant] if variant else program, reader, path)


def check_loop_program(program, reader, path):
    try:
        comparison = Comparison(program)
    except gy.Error:
        return NOT_A_PROGRAM
    fault = comparison.difference(Exported(program, reader, path))
    if fault and program.dtype == "float32" and re.search(NOT_SMOOTH, source(program)):
        # In single precision, rounding alone can put a value on the other side of a jump.
        in_double = check_loop_program(replace(program, dtype="float64"), reader, path)
        return UNSTEADY if in_double == AGREES and "off by inf" not in fault else fault
    return fault or AGREES


GENERATORS = {"random": check_random, "loops": check_loops}


def verdict(generator, seed, reader):
    with tempfile.TemporaryDirectory() as folder:
        return GENERATORS[generator](seed, READERS[reader], str(Path(folder, "model.onnx")))


def main():
    parser = argparse.ArgumentParser(prog="scripts/onnx-export", description=__doc__)
    parser.add_argument("generator", choices=GENERATORS)
    parser.add_argument("reader", choices=READERS)
    parser.add_argument("seed", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many programs to check")
    args = parser.parse_args()
    counts = Counter()
    for seed in range(args.seed, args.seed + args.count):
        try:
            found = verdict(args.generator, seed, args.reader)
        except Exception as error:
            found = f"raised {error!r}"
        counts[found if found in (AGREES, UNSTEADY, NOT_A_PROGRAM) else "is wrong"] += 1
        if found != AGREES:
            print(f"seed {seed}: {found}", flush=True)
    print(", ".join(f"{count} where it {found}" for found, count in counts.items()))
    return "is wrong" in counts


if __name__ == "__main__":
    sys.exit(main())
