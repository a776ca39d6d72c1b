"""Whatever the release offered is still there and the same, unless CHANGELOG.md names it."""

import os
import re
import subprocess

import describe
import pytest
from breaks import breaks, unannounced
from cffi import FFI
from describe import HERE, collect


@pytest.mark.parametrize("name", ["c", "python", "command"])
def test_the_changelog_names_every_break(name):
    released = describe.read((HERE / f"{name}.txt").read_text("utf-8"))
    now = collect(getattr(describe, f"describe_{name}")())
    changelog = (HERE.parents[2] / "CHANGELOG.md").read_text("utf-8")
    assert len(released) > 100
    assert not (missing := unannounced(released, now, changelog)), "\n".join(missing)


def test_the_library_exports_just_what_the_headers_declare():
    command = ["nm", "--dynamic", "--defined-only", "-j", f"{os.environ['GYRE_BUILD']}/libgyre.so"]
    exported = subprocess.run(command, check=True, capture_output=True, text=True).stdout.split()
    assert {*exported} == {*re.findall(r"^GY_API [^(]*?(\w+)\(", describe.HEADERS, re.MULTILINE)}


# ---- That the check itself notices a break, and passes an addition


def call(signature):
    return collect(describe.describe_call("f", eval(f"lambda {signature}: None")))


@pytest.mark.parametrize(
    "signature, broken",
    [
        ("a, b=0, c=1, d=2", []),
        ("a, b, c=1, more=0, *rest, d=2, other=None", []),
        ("a, renamed, c=1, *, d=2", ["f.b", "f.renamed"]),
        ("a, b, /, c=1, *, d=2", ["f.a", "f.b"]),
        ("a, b, *, c=1, d=2", ["f.c"]),
        ("a, b, more=0, c=1, *, d=2", ["f.c"]),
        ("a, b, c=2, *, d=2", ["f.c"]),
        ("a, b, c=1, *, d", ["f.d"]),
        ("a, b, c=1", ["f.d"]),
        ("a, b, c=1, *, d=2, needed", ["f.needed"]),
    ],
)
def test_changes_to_a_signature(signature, broken):
    assert [*breaks(call("a, b, c=1, *, d=2"), call(signature))] == broken


def struct(fields):
    ffi = FFI()
    ffi.cdef(f"struct s {{ {fields} }};")
    return collect(describe.describe_struct("s", ffi.typeof("struct s")))


@pytest.mark.parametrize(
    "old, new, broken",
    [
        ("size_t size; bool on;", "size_t size; bool on; double more;", []),
        ("size_t size; bool on;", "size_t size; bool on, in_the_padding;", ["s.on"]),
        ("size_t size; bool on;", "size_t size; double more; bool on;", ["s.on"]),
        ("size_t size; bool on;", "size_t size; bool renamed;", ["s.on"]),
        ("size_t size; double x;", "size_t size; int64_t x;", ["s.x"]),
        ("double x;", "double x, y;", ["s"]),
    ],
)
def test_changes_to_a_struct(old, new, broken):
    assert [*breaks(struct(old), struct(new))] == broken


@pytest.mark.parametrize(
    "changelog, is_named",
    [
        ("## Unreleased\n\n- The rate is 2. For the old one, call\n  `f(rate=1)`.\n", True),
        ("## Unreleased\n\n- `f` has another rate.\n", False),
        ("## Unreleased\n\n- `f` is faster.\n- `g` has another `rate`.\n", False),
        ("## Unreleased\n\n## 0.1\n\n- `f(rate=1)` is the default.\n", False),
    ],
)
def test_one_entry_since_the_release_must_name_the_break(changelog, is_named):
    missing = unannounced(call("rate=1"), call("rate=2"), f"# Changelog\n\n{changelog}")
    assert missing == ([] if is_named else ["f.rate has lost: default 1"])
