"""Compares the forms of a program with its reference, which is compiled with no passes."""

import os
import re
from dataclasses import dataclass, field, replace
from functools import cache, partial

import gyre as gy
import numpy as np
from forms import Form, RowByRow
from inputs import inputs, poison, shaken
from program import Style
from source import source

# How the profile says that a pass did something to a loop.
REMARKS = {
    "lift": r"lifted \d",
    "sink": r"sank \d",
    "split": "is split",
    "ragged": "skips finished rows",
}
# How the text of a program with no loops says so.
FLAT_REMARKS = {"flat split": "in parts of", "flat ragged": "packed_table"}
# With one of these, a program has a jump, or a gradient that is not the slope of its result. That is
# true of cond_rows where a branch mixes rows, which users must not do but generated programs may.
NOT_SMOOTH = r"relu|max|clip|> 0|mean\(\) <|stop_gradient|random|float64|assign|update\(|cond_rows"


@dataclass
class Outcome:
    form: str | None = None  # the first that is wrong
    fault: str | None = None
    reached: set[str] = field(default_factory=set)  # the passes that acted, and the forms compared


def forms(program):
    """How to make each form, by name. The slow ones take turns, among the seeds of each style.

    If GYRE_DEVICE names a GPU, the only form is on that, and the reference stays on the CPU.
    """
    if device := os.environ.get("GYRE_DEVICE"):
        return {"two threads": partial(Form, program, threads=2, profile=True, device=device)}
    form, turn, skip = partial(Form, program), program.seed // len(Style), program.skipped_passes
    chosen = {
        "one thread": form,
        "two threads": partial(form, threads=2, profile=True),
        "some passes": partial(form, threads=3, skip=skip),
    }
    if program.style is Style.PADDED:
        chosen["row by row"] = partial(RowByRow, program)
    if turn % 4 == 0:
        chosen["eager"] = partial(form, eager=True, reference_kernels=True)
    if turn % 4 == 2:
        chosen["fast eager"] = partial(form, eager=True, threads=2)
    if turn % 7 == 1:
        chosen["five threads"] = partial(form, threads=5)
    if turn % 9 == 2:
        chosen["portable"] = partial(form, threads=2, instruction_set="portable")
    if turn % 2:
        chosen["interpreted"] = partial(form, skip="emit")
    return chosen


def distance(x, y):
    if x.shape != y.shape or not np.isfinite(x).all() or not np.isfinite(y).all():
        return np.inf
    return np.abs(x.astype(float) - y).max(initial=0)


def is_tame(results):
    return all((np.abs(x) < 1e12).all() for x in results)


class Comparison:
    def __init__(self, program):
        self.program = program
        self.calls = [inputs(program, k) for k in range(len(program.calls))]
        self.reference = Form(program, skip="all")
        self.expected = self.run(self.reference, self.calls)
        self.run_shaken = cache(self.run_shaken)

    def run(self, form, calls):
        if isinstance(form, Form):  # every form must do this, or their draws would differ
            form(poison(self.program))
        return [form(given) for given in calls]

    def run_shaken(self, seed):
        calls = [shaken(given, seed) for given in self.calls]
        return self.run(Form(self.program, skip="all"), calls)

    def is_rounding(self, found, call, k):
        """Passes add in other orders, and a recurrence can magnify that without limit. So a
        difference counts only if it is far above what rounding the inputs does to the reference."""
        expected = self.expected[call][k]
        off, scale = distance(found, expected), np.abs(expected).max(initial=0.01)
        if off == np.inf:
            return False
        if off <= (2e-3 if self.program.dtype == "float32" else 1e-9) * scale:
            return True
        noise = (distance(self.run_shaken(seed)[call][k], expected) for seed in range(8))
        return any(off <= 30 * moved for moved in noise)

    def difference(self, form):
        is_slow = isinstance(form, RowByRow) or form.eager
        for call, results in enumerate(self.run(form, self.calls[:1] if is_slow else self.calls)):
            # A program may overflow. But a NaN that only the whole batch has came from its padding.
            if not is_tame(results if isinstance(form, RowByRow) else self.expected[call]):
                continue
            for k, (found, expected) in enumerate(zip(results, self.expected[call])):
                if not self.is_rounding(found, call, k):
                    off = distance(found, expected)
                    return f"in call {call}, result {k} of shape {found.shape} is off by {off:.3g}"
        return None

    def difference_in_bits(self, interpreted):
        emitted = self.run(Form(self.program), self.calls)
        for call, (ours, theirs) in enumerate(zip(self.run(interpreted, self.calls), emitted)):
            for k, (x, y) in enumerate(zip(ours, theirs)):
                if not np.array_equal(x, y, equal_nan=True):
                    return f"in call {call}, result {k} is not what the machine code gives"
        return None

    def difference_in_modes(self):
        forward, parts = self.expected[0][:2]
        tolerance = (2e-3 if self.program.dtype == "float32" else 1e-8) * (np.abs(parts).max() + 1)
        if is_tame([parts]) and not abs(forward - parts.sum()) <= tolerance:
            return f"forward mode gives a slope of {forward}, but reverse mode gives {parts.sum()}"
        return None

    def difference_in_slope(self):
        """Holds the reference's gradients to central differences, along one random direction."""
        given, wrt, at = self.calls[0], self.program.wrt, len(self.program.results)
        rng = np.random.default_rng(0)
        direction = {name: rng.normal(size=given[name].shape) * 0.1 for name in wrt}
        slope = sum((x * direction[name]).sum() for name, x in zip(wrt, self.expected[0][at + 1 :]))

        def loss(step):
            moved = {name: np.asarray(given[name] + step * direction[name]) for name in wrt}
            return self.reference(given | moved)[at]

        coarse, fine = ((loss(step) - loss(-step)) / (2 * step) for step in (1e-5, 1e-6))
        if abs(coarse - fine) > 0.01 * (abs(fine) + 1):
            return None  # the program is chaotic, and differences tell nothing about it
        if abs(fine - slope) > 30 * abs(coarse - fine) + 1e-4 * (abs(slope) + 1):
            return f"the gradients give a slope of {slope}, but differences give {fine}"
        return None


def passes_that_acted(program, form):
    """`form` has run the program, with a profile."""
    if program.transform:
        is_batched = "vmap" in program.transform and "row by row" not in form.context.profile()
        return {"rows at once"} if is_batched else set()
    if program.style is not Style.FLAT:
        return {x for x in REMARKS if re.search(REMARKS[x], form.context.profile())}
    given = inputs(program, 0)
    text, without_tables = (Form(program, skip).text(given) for skip in ("", "tables"))
    acted = {x for x in FLAT_REMARKS if FLAT_REMARKS[x] in text}
    return acted | {"flat tables"} if text != without_tables else acted


def transforms(program):
    """The program under vmap and under jvp. To stay quick, it is smaller and of a lower order."""
    sizes = program.calls[0]
    small = sizes | {axis: min(sizes[axis], 4 + sizes[axis] % 3) for axis in "BT"}
    plain = replace(program, has_variables=False, calls=[small])
    outside = program.order > 0 and program.seed % 2
    return {
        "vmap": replace(
            plain,
            transform="gradient of vmap" if outside else "vmap",
            order=min(program.order - outside, 1),
        ),
        "jvp": replace(plain, transform="jvp", order=max(program.order - 1, 0)),
    }


def check(program, only=None):
    """Compares every form, or only the one named. With no passes, a vmap is a plain loop."""
    variants = transforms(program)
    outcome = Outcome() if only in variants else check_forms(program, only)
    for name, variant in variants.items():
        if only in (None, name) and not outcome.fault:
            found = check_forms(variant, "two threads")
            if found.fault:
                return Outcome(name, found.fault, outcome.reached)
            outcome.reached |= {name, *(found.reached & {"rows at once"})}
    return outcome


def check_forms(program, only):
    try:
        comparison = Comparison(program)
    except gy.Error as error:
        # A loop with no trips cannot know the run-time shape of what it would have stacked.
        return Outcome() if "cannot be stacked" in str(error) else Outcome("reference", str(error))

    reached = set()
    is_smooth = not re.search(NOT_SMOOTH, source(program))
    for name, make in forms(program).items():
        if only not in (None, name):
            continue
        try:
            form = make()
            exact = name == "interpreted"
            fault = (comparison.difference_in_bits if exact else comparison.difference)(form)
        except gy.Error as error:
            return Outcome(name, f"it raised {error}", reached)
        if fault and program.dtype == "float32" and not is_smooth and "off by inf" not in fault:
            # In single precision, rounding alone can put a value on the other side of a jump.
            fault = check_forms(replace(program, dtype="float64"), name).fault and fault
        if fault:
            return Outcome(name, fault, reached)
        reached.add(name)
        if program.transform == "jvp" and (fault := comparison.difference_in_modes()):
            in_double = program.dtype == "float32" and check_forms(
                replace(program, dtype="float64"), name
            )
            return in_double or Outcome(name, fault, reached)
        if name == "two threads":
            reached |= passes_that_acted(program, form)

    if program.order and program.dtype == "float64" and is_smooth and only in (None, "slope"):
        if fault := comparison.difference_in_slope():
            return Outcome("slope", fault, reached)
        reached.add("slope")
    return Outcome(reached=reached)
