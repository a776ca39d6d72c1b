"""Makes a program from a seed. Consecutive seeds take the styles in turn."""

import random
import re
from dataclasses import replace

import statements as st
from program import Control, Program, Style

PASSES = [
    "fold", "share", "hoist", "algebra", "lift", "sink", "recompute", "epilogue", "pack",
    "contract", "select", "unroll", "fuse", "reuse", "split", "ragged", "emit", "tables",
]  # fmt: skip
LOOPS = ("scan", "rnn", "while", "array")
OUTER_KINDS = ["scan"] * 5 + ["rnn"] * 5 + ["while"] * 2 + ["array", "cond", "switch", "rows"]
INNER_KINDS = ["scan", "scan", "rnn", "while", "cond", "cond", "switch", "rows"]
# Sizes at and beside the widths of vectors and tiles.
EDGES = [1, 2, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 48, 63, 64, 65, 96, 128, 129]
# A loop with one of these cannot skip its finished rows.
PREVENTS_SKIPPING = r"gather|cumsum|update_slice|::2"


def assigned(block):
    """The registers that a block gives new values, in order."""
    for item in block:
        yield from item.carried if isinstance(item, Control) else re.findall(r"^(\w) =", item)


class Generator(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.style = Style(seed % len(Style))

    def chance(self, probability):
        return self.random() < probability

    def some(self, names, least, most):
        return sorted(set(self.choices(names, k=self.randint(least, most))))

    # ---- Statements

    def row_wise_statement(self):
        while True:
            statement = self.choice(st.PRODUCTS if self.chance(0.35) else st.ROW_WISE)
            wants_skipping = self.style in (Style.RAGGED, Style.PADDED) and self.chance(0.9)
            if not (wants_skipping and re.search(PREVENTS_SKIPPING, statement)):
                return statement

    def sequence_statement(self):
        if self.style is Style.RAGGED and self.chance(0.6):
            return self.choice(st.MASKED)
        kinds = [st.SEQUENCES, st.LOOKUPS, st.MASKED, st.TENSORS]
        weights = [1, 3, 3, 4] if self.style is Style.FLAT else [6, 2, 1, 1]
        return self.choice(self.choices(kinds, weights)[0])

    def statement(self, depth, keeps_rows, in_loop):
        if self.style is Style.PADDED:
            return self.row_wise_statement()
        if self.style is Style.VIEWS and self.chance(0.75):
            return self.choice(st.VIEWS)
        if depth == 0 and self.chance(0.8 if self.style is Style.FLAT else 0.5):
            return self.sequence_statement()
        if in_loop and self.chance(0.06):
            return self.choice(st.COUNTING)
        if self.chance(0.01):
            return st.DRAW
        # Even a body that should keep its rows apart sometimes has one statement that mixes them.
        if self.chance(0.03 if keeps_rows else 0.4):
            return self.choice(st.MIXING)
        return self.row_wise_statement()

    def with_registers(self, statement, latest):
        """Fills in each A. Most statements read the latest result, so that little code is dead."""
        target, equals, value = statement.rpartition(" = ")
        reads = iter([latest if self.chance(0.85) else "b", *self.choices("aabc" + latest, k=9)])
        value = re.sub(r"\bA\b", lambda _: next(reads), value)
        if target == "A":
            target = self.choice("aaabc")
            chains = self.chance(0.2 if self.style is Style.VIEWS else 0.7)
            if chains and not re.search(rf"\b{latest}\b", value):
                value += f" + 0.5 * {latest}"
        return target + equals + value

    def block(self, count, depth=0, keeps_rows=False, in_loop=False):
        nesting = 0.4 if depth == 0 else 0.02 if keeps_rows else 0.16 / depth
        nests = depth < 3 and self.style not in (Style.PADDED, Style.FLAT)
        block, latest = [], "a"
        if in_loop and count > 1 and self.chance(0.6):
            block.append(self.choice(st.OPENINGS))
        for _ in range(count):
            if nests and self.chance(nesting):
                block.append(self.control(depth, in_loop))
                continue
            block.append(self.with_registers(self.statement(depth, keeps_rows, in_loop), latest))
            if re.match("[abc] =", block[-1]):
                latest = block[-1][0]
        return block

    # ---- Control flow

    def test(self, kind, is_inner):
        by_kind = {
            "rnn": ["L"] * 7 + ["L[::-1] - 1"] * 2 + ["None"],
            "while": ["L[0] % 4", "2"] if is_inner else ["T", "T", "L[0]"],
            "cond": ["i[0] % 2 == 0"] * 2 + ["a.mean() < 0.013"],
            "switch": ["i[-1] % 4"],
            "rows": ["i % 2 == 0"] * 2 + ["r[:, 0] > 0.11"],
        }
        return self.choice(by_kind.get(kind, [""]))

    def ports(self, kind, bodies, keeps_rows):
        """The carried registers, the scanned ones and the stacked one."""
        able = "aabbcpr" if keeps_rows or kind in ("rnn", "rows") else "aabbcprvmsi"
        scanned = self.some("ppbci" if kind == "rnn" else "ppbcis", 1, 3)
        if self.chance(0.15):  # with no regard to what the bodies do
            scalar = ["s"] if kind == "rnn" and self.chance(0.1) else []
            return self.some(able, 1, 4) + scalar, scanned, self.choice("abc")
        made = [name for body in bodies for name in assigned(body) if name in able]
        carried = {"a", *(name for name in made if self.chance(0.6))}
        if self.chance(0.4):  # often a carry that no trip changes, which a pass may take out
            carried.add("c")
        scanned = {*scanned, "p", self.choice("pi")} - carried or {"p"}
        output = ["a", *(name for name in made if name in "abc")][-1]
        return sorted(carried), sorted(scanned), output

    def control(self, depth=0, in_loop=False):
        is_ragged = self.style in (Style.RAGGED, Style.PADDED)
        kind = self.choice(INNER_KINDS if depth else ["rnn"] if is_ragged else OUTER_KINDS)
        keeps_rows = is_ragged or self.chance(0.1 if self.style is Style.VIEWS else 0.65)
        if kind in LOOPS:
            bodies = [self.block(self.randint(2, 9), depth + 1, keeps_rows, in_loop=True)]
        else:
            bodies = [
                self.block(self.randint(0, 3), depth + 1, keeps_rows or kind == "rows", in_loop)
                for _ in range(3 if kind == "switch" else 2)
            ]
        stop = self.choice([None] * 9 + ["count", "condition"])
        fills_y = not depth and (kind == "rnn" or not stop)
        stack_into = "Y" if fills_y else self.choice("abc")
        return Control(
            kind,
            bodies,
            *self.ports(kind, bodies, keeps_rows),
            stack_into=stack_into if self.chance(0.8) else None,
            test=self.test(kind, is_inner=depth > 0),
            is_inner=depth > 0,
            reverse=stop != "condition" and self.chance(0.3),
            batch_major=self.chance(0.5),
            stop=stop,
            gradient_memory=self.choice([None] * 9 + [1, 30_000, 1 << 20]),
        )

    def padded_rnn(self):
        """An RNN that replaces Y, and whose row reads nothing past that row's length."""
        rnn = self.control()
        opening = [self.choice(st.SINGULAR_OPENINGS)] if self.chance(0.5) else []
        return replace(
            rnn,
            bodies=[opening + rnn.bodies[0]],
            carried=sorted({*rnn.carried, "a"} - {"p", "s"}),
            scanned=sorted({*rnn.scanned, "p"} - {"c"}),  # c would read Y from its end
            stack_into="Y",
            test="L",
        )

    # ---- Sizes

    def size(self, most):
        if self.chance(0.25):
            return self.choice([edge for edge in EDGES if edge <= most])
        return self.randint(1, most if self.chance(0.7) else most // 4)

    def sizes(self):
        trips = self.choice([0, 1, 2] + [self.randint(3, 40)] * 5 + [self.randint(3, 12)] * 7)
        return {"B": self.size(70), "H": self.size(200), "K": self.size(200), "T": trips}

    def calls(self, varying):
        """Axes often have equal sizes, since only then can a pass take one for another."""
        first = self.sizes() | {"V": self.choice([3, 50, 700])}
        if self.chance(0.45):
            equal = self.choice(["BH", "BH", "BHK", "BHK", "BHKV", "BK", "BT", "BHKT"])
            size = self.randint(8, 40) if "T" in equal else self.randint(24, 70)
            first |= dict.fromkeys(equal, size)
        later = [self.sizes(), self.sizes()] if varying else [first]
        return [first] + [first | {axis: sizes[axis] for axis in varying} for sizes in later]

    # ---- The whole

    def program(self, seed):
        is_padded = self.style is Style.PADDED
        if is_padded:
            block = [self.padded_rnn()]
        elif self.style is Style.FLAT:
            block = self.block(self.randint(2, 8))
        else:
            before, after = self.block(self.randint(0, 2)), self.block(self.randint(0, 3))
            block = [*before, self.control(), *after]
        varying = self.choice(["", "", "", "B", "T", "BT", "BT", "BTK"])
        if self.style is Style.FLAT and self.chance(0.4):  # `tables` acts only on fixed sizes
            varying = ""
        return Program(
            seed=seed,
            style=self.style,
            block=block,
            results=sorted({*self.some("aY", 1, 3), *self.some([*assigned(block)], 0, 5)} - {"i"}),
            order=1 if is_padded else self.choice([0, 1, 1, 1, 1, 2]),
            wrt=self.some([*st.FLOATS, *"UUUWWu"], 2, 12),
            dtype=self.choice(["float32", "float64"]),
            calls=self.calls(varying),
            varying=varying,
            ties_sizes=self.chance(0.85),
            has_variables="K" not in varying and self.chance(0.35),
            skipped_passes=",".join(self.sample(PASSES, self.randint(1, 4))),
        )


def generate(seed):
    return Generator(seed).program(seed)
