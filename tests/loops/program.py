"""What a generated program is: statements and control flow, its sizes, and how to check it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum


class Style(Enum):
    GENERAL = 0  # every statement and every kind of control flow
    VIEWS = 1  # mostly views, swaps and writes in place
    RAGGED = 2  # RNNs with lengths, whose cells can mostly skip finished rows
    PADDED = 3  # one RNN with NaN in its padding, whose rows can also be computed one at a time
    FLAT = 4  # no control flow: tensors of up to four axes, lookups and masks


@dataclass(frozen=True)
class Control:
    """A loop or a branch. Each kind uses the fields that it has a meaning for."""

    kind: str  # scan, rnn, while, array, cond, switch or rows
    bodies: list[Block]
    carried: list[str]  # the registers whose new values leave a body
    scanned: list[str]  # those that get another value on each trip
    output: str  # the register whose values are stacked
    stack_into: str | None  # where the stack goes: Y, or summed over the trips, a, b or c
    test: str  # a branch's condition or index, a while loop's count, or an RNN's lengths
    is_inner: bool = False  # an inner loop makes only a few trips, to keep the program quick
    reverse: bool = False
    batch_major: bool = False
    stop: str | None = None  # ends a loop early: by a "count", or by a "condition"
    gradient_memory: int | None = None


Block = list[str | Control]


@dataclass(frozen=True)
class Program:
    seed: int
    style: Style
    block: Block
    results: list[str]  # the registers that it returns, and that its loss is made of
    order: int  # 1 adds the gradients of the loss to the results, and 2 their gradients too
    wrt: list[str]
    dtype: str
    calls: list[dict[str, int]]  # the size of each axis, in each call
    varying: str  # the axes whose sizes are known only at run time
    ties_sizes: bool  # whether it tells the compiler which run-time sizes are equal
    has_variables: bool  # whether its weights are variables, and not arguments
    skipped_passes: str  # left out in one of the comparisons
    transform: str = ""  # of the whole program: "vmap", "gradient of vmap" or "jvp"
