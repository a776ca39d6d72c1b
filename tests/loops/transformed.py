"""Writes the source that puts a whole program under vmap or jvp. It defines `program` again."""

from statements import FLOATS

# A result's size may differ between the rows, so each is summed, with weights that tell its
# elements apart.
DIGEST = """
written = program
def digest(x):
    x = x.astype(F).reshape(-1)
    return (x * gy.cos(gy.arange(x.shape[0]).astype(F))).sum()
"""


def row_of(name, place):
    """An argument as row k has it. No row is longer than the original, whose padding may be NaN."""
    if name in FLOATS:
        return f"{name} * gy.cos(k.astype(F) + {place})"
    return "L * (k % 3 + 1) // 3" if name == "L" else f"({name} + k) % V"


def mapped(program, names):
    """About two thirds of the arguments differ between the rows."""
    rows = (2, 3, 5, 18)[program.seed // 3 % 4]
    own = [name for i, name in enumerate(names) if (program.seed // 5 + i) % 3]
    given = ", ".join(f"own[{own.index(name)}]" if name in own else name for name in names)
    lines = [
        f"rows = gy.map(lambda k: [{', '.join(row_of(x, i) for i, x in enumerate(own))}], gy.arange({rows}))",
        f"results = gy.vmap(lambda own: [digest(x) for x in written({given})])(rows)",
    ]
    if program.transform == "gradient of vmap":
        lines += [
            "loss = sum(digest(x) for x in results)",
            f"results += [dense(x) for x in gy.gradients(loss, [{', '.join(program.wrt)}], unconnected_zeros=True)]",
        ]
    return [*lines, "return results"]


def forward(program, names):
    """The slope along one direction in forward mode, and then its parts in reverse mode."""
    wrt = ", ".join(program.wrt)
    return [
        f"wrt = [{wrt}]",
        "ways = [gy.cos(gy.cumsum(gy.ones_like(x))).reshape(x.shape) for x in wrt]",
        f"loss = lambda {wrt}: sum(digest(x) for x in written({', '.join(names)}))",
        "y, dy = gy.jvp(loss, wrt, ways)",
        "grads = gy.gradients(y, wrt, unconnected_zeros=True)",
        "return [dy, gy.stack([(dense(x) * way).sum() for x, way in zip(grads, ways)])]",
    ]


def transformed(program, names):
    lines = (forward if program.transform == "jvp" else mapped)(program, names)
    return DIGEST + "\n    ".join([f"def program({', '.join(names)}):", *lines]) + "\n"
