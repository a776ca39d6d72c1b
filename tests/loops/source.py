"""Writes a program as Python source, so that one that fails can be read and run by itself."""

import re

from statements import ASSIGNABLE, AXES, WEIGHTS
from transformed import transformed

# What a loop scans, to give each of these registers a value on every trip.
SCANNED = {"p": "X", "b": "Y", "c": "Y[::-1]", "i": "I", "s": "S"}


def mentioned(names, lines):
    words = set(re.findall(r"\w+", "\n".join(lines)))
    return [name for name in names if name in words]


def tuple_of(items):
    return f"({', '.join(items)},)"


def function(name, parameters, lines):
    """Registers come in as defaults, so that a body can assign its own copy of any of them."""
    captured = [f"{register}={register}" for register in mentioned(ASSIGNABLE, lines)]
    return [f"def {name}({', '.join(parameters + captured)}):", *(f"    {x}" for x in lines)]


def sequences(loop):
    return [SCANNED[name] + ("[:3]" if loop.is_inner else "") for name in loop.scanned]


def budget(loop):
    return f", gradient_memory={loop.gradient_memory}" if loop.gradient_memory else ""


def scanning_body(loop, state):
    return [f"{state} = state", f"{tuple_of(loop.scanned)} = x", *block(loop.bodies[0])]


def use_stack(loop, stack):
    if loop.stack_into == "Y":
        return [f"Y = {stack}"]
    return [f"{loop.stack_into} = gy.tanh({stack}.sum(0) * 0.2)"] if loop.stack_into else []


def scan(loop, state):
    options = ", reverse=True" if loop.reverse else ""
    if loop.stop == "count" and not loop.is_inner:
        options += ", length=T // 2"
    if loop.stop == "condition":
        options += ", condition=lambda state: state[0].astype(F).mean() < 0.31"
    body = [*scanning_body(loop, state), f"return {state}, {loop.output}"]
    return [
        *function("body", ["state", "x"], body),
        f"{state}, ys = gy.scan(body, {state}, {tuple_of(sequences(loop))}{options}{budget(loop)})",
        *use_stack(loop, "ys"),
    ]


def rnn(loop, state):
    def turned(x):
        return f"turned({x})" if loop.batch_major else x

    inputs = tuple_of(map(turned, sequences(loop)))
    options = f"{loop.test}, time_major={not loop.batch_major}{budget(loop)}"
    body = [*scanning_body(loop, state), f"return {loop.output}, {state}"]
    return [
        *function("cell", ["x", "state"], body),
        f"ys, {state} = gy.dynamic_rnn(cell, {inputs}, {state}, {options})",
        *use_stack(loop, turned("ys")),
    ]


def while_loop(loop, state):
    body = [f"k, {state} = state", *block(loop.bodies[0]), f"return k + 1, {state}"]
    options = (", 9" if loop.stop else "") + budget(loop)
    return [
        *function("body", ["state"], body),
        f"_, {state} = gy.while_loop(lambda x: x[0] < {loop.test}, body, (0, {state}){options})",
    ]


def array_loop(loop, state):
    """Each trip writes to an array, and reads what an earlier trip wrote."""
    body = [
        f"k, array, {state} = state",
        "b, p = array.read(k // 2), X[k]",
        *block(loop.bodies[0]),
        f"return k + 1, array.write(k + 1, {loop.output}), {state}",
    ]
    return [
        *function("body", ["state"], body),
        f"first = (0, gy.TensorArray(F, 0, True).write(0, a), {state})",
        f"_, array, {state} = gy.while_loop(lambda x: x[0] < T, body, first{budget(loop)})",
        "Y = array.stack()[1:].reshape(T, B, H)",
    ]


def branch(control, state):
    parameters, opening = (["rows"], [f"{state} = rows"]) if control.kind == "rows" else ([], [])
    lines = []
    for k, body in enumerate(control.bodies):
        lines += function(f"branch{k}", parameters, [*opening, *block(body), f"return {state}"])
    call = {
        "cond": f"gy.cond({control.test}, branch0, branch1)",
        "switch": f"gy.switch_case({control.test}, [branch0, branch1, branch2])",
        "rows": f"gy.cond_rows({control.test}, branch0, branch1, {state})",
    }
    return [*lines, f"{state} = {call[control.kind]}"]


LOOPS = {"scan": scan, "rnn": rnn, "while": while_loop, "array": array_loop}


def block(items):
    lines = []
    for item in items:
        if isinstance(item, str):
            lines.append(item)
        else:
            lines += LOOPS.get(item.kind, branch)(item, tuple_of(item.carried))
    return lines


def arguments(program):
    """The registers that the program takes. It reads its sizes from a, S and p."""
    return mentioned(AXES, ["a S p", *block(program.block), *program.results, *program.wrt])


def source(program):
    """Defines `program`, which returns its results, then the loss, then each order of gradients."""
    names = arguments(program)
    lines = ["B, T, K = a.shape[0], S.shape[0], p.shape[1]"]
    if program.ties_sizes:
        tied = [name for name in names if set(AXES[name]) & set(program.varying)]
        lines += [f"{name} = gy.ensure_shape({name}, {tuple_of(AXES[name])})" for name in tied]
    if program.has_variables:
        lines += [f"{name} = weights['{name}'].read()" for name in names if name in WEIGHTS]
    lines += [
        f"wrt = [{', '.join(program.wrt)}]",
        *block(program.block),
        f"results = [{', '.join(program.results)}]",
    ]
    gradients = "grads = [dense(x) for x in gy.gradients(loss, wrt, unconnected_zeros=True)]"
    if program.order > 0:
        # Padding adds nothing to this loss, though the loss has a slope there.
        lines += ["loss = sum((gy.sin(x + 0.3) - np.sin(0.3).item()).sum() for x in results)"]
        lines += [gradients, "results += [loss] + grads"]
    if program.order > 1:
        lines += ["loss = sum((grad * gy.cos(x)).sum() for grad, x in zip(grads, wrt))"]
        lines += [gradients, "results += grads"]
    lines += ["return results"]
    text = "\n    ".join([f"def program({', '.join(names)}):", *lines]) + "\n"
    if "vmap" in program.transform and program.seed % 8:  # or the rows would take turns
        text = re.sub(r"\b[zwn]\.(assign|update).*", "pass", text)
    return text + transformed(program, names) if program.transform else text
