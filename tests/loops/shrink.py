"""Cuts a failing program down, one small change at a time, for as long as it still fails."""

from dataclasses import replace

from program import Control, Style

PLAIN = {"gradient_memory": None, "reverse": False, "batch_major": False, "stack_into": None}


def with_one_less(owner, field):
    items = getattr(owner, field)
    for k in range(len(items) if len(items) > 1 else 0):
        yield replace(owner, **{field: items[:k] + items[k + 1 :]})


def smaller_controls(control):
    bodies = control.bodies
    for k, body in enumerate(bodies):
        for smaller in smaller_blocks(body):
            yield replace(control, bodies=[*bodies[:k], smaller, *bodies[k + 1 :]])
    yield from with_one_less(control, "carried")
    yield from with_one_less(control, "scanned")
    yield from (replace(control, **{field: value}) for field, value in PLAIN.items())


def smaller_blocks(block):
    for k, item in enumerate(block):
        yield block[:k] + block[k + 1 :]
        if isinstance(item, Control):
            yield from ([*block[:k], x, *block[k + 1 :]] for x in smaller_controls(item))


def smaller_programs(program):
    for field in ("calls", "results", "wrt"):
        yield from with_one_less(program, field)
    yield from (replace(program, block=block) for block in smaller_blocks(program.block))
    yield replace(program, order=max(program.order - 1, 0))
    yield replace(program, has_variables=False)
    if len(program.calls) == 1:
        yield replace(program, varying="")
    for axes in ("BHKT", "B", "H", "K", "T"):  # all at once too, which keeps equal sizes equal
        halved = [sizes | {x: (sizes[x] + 1) // 2 for x in axes} for sizes in program.calls]
        yield replace(program, calls=halved)


def keeps_style(program):
    """Rows can be run apart only while the program is one RNN that fills Y, with gradients."""
    if program.style is not Style.PADDED:
        return True
    return program.order == 1 and [rnn.stack_into for rnn in program.block] == ["Y"]


def shrink(program, fails):
    # The search goes on from where it last succeeded, as what failed before will mostly fail again.
    position = misses = 0
    while True:
        candidates = [x for x in smaller_programs(program) if x != program and keeps_style(x)]
        if misses >= len(candidates):
            return program
        candidate = candidates[position % len(candidates)]
        if fails(candidate):
            program, misses = candidate, 0
        else:
            position, misses = position + 1, misses + 1
