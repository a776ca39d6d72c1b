"""The check of the ABI passes growth and fails breaks, shown on edited copies of the headers."""

import shutil
import subprocess

import abi
import pytest

# Each is a header, a text in it, and what takes its place, where \0 is that text.
GROWTH = {
    "a function": ("ops.h", "GY_API gy_value gy_tan(", "GY_API void gy_new(void);\n\\0"),
    "an enum value": ("base.h", "} gy_dtype;", "GY_LATER = 99, \\0"),
    "an option": ("dataset.h", "} gy_shuffle_options;", "int64_t later; bool more; \\0"),
    "an option of nested options": ("variable.h", "} gy_var_options;", "double later; \\0"),
    "a field that the library fills": ("replicas.h", "} gy_replica;", "int64_t later; \\0"),
    "a parameter's name": ("ops.h", "gy_sin(gy_value x)", "gy_sin(gy_value y)"),
}

BREAKS = {
    "a removed function": ("ops.h", "GY_API gy_value gy_erf(gy_value x);", ""),
    "another parameter": ("ops.h", "gy_erf(gy_value x", "\\0, bool fast"),
    "a narrower parameter": ("ops.h", "gy_cumsum(gy_value x, int64_t", "gy_cumsum(gy_value x, int"),
    "another result": ("trace.h", "bool gy_trace_is_eager", "int gy_trace_is_eager"),
    "a callback's parameter": ("trace.h", "(*gy_host_fn)(void *user", "\\0, int step"),
    "a changed enum value": ("base.h", "GY_BAD_FILE = 8", "GY_BAD_FILE = 98"),
    "a renamed enum value": ("base.h", "GY_BAD_FILE", "GY_DAMAGED"),
    "a changed value in options": ("optimizer.h", "GY_DECAY_LINEAR = 2", "GY_DECAY_LINEAR = 98"),
    "swapped options": ("optimizer.h", "clip_value, clip_norm;", "clip_norm, clip_value;"),
    "a renamed option": ("dataset.h", "bool same_order", "bool fixed"),
    "a retyped option": ("dataset.h", "uint64_t seed", "double seed"),
    "a removed option": ("dataset.h", "bool same_order;", ""),
    "an option in the middle": ("dataset.h", "uint64_t seed", "int64_t inner; \\0"),
    "an option in the padding": ("dataset.h", "bool same_order;", "\\0 bool tucked;"),
    "a longer struct passed by value": ("rnn.h", "} gy_cell;", "void *later; \\0"),
    "a longer struct of an array": ("dataset.h", "} gy_pad_rule;", "int64_t later; \\0"),
    "a longer struct without a size": ("context.h", "} gy_allocator;", "void *later; \\0"),
    "a higher rank": ("base.h", "GY_MAX_RANK = 8", "GY_MAX_RANK = 9"),
}


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    path = tmp_path_factory.mktemp("abi") / "today.abi"
    path.write_text(abi.describe(abi.INCLUDE))
    return path


def breaks_after(edits, baseline, folder):
    shutil.copytree(abi.INCLUDE, folder / "include")
    for header, old, new in edits:
        path = folder / "include" / "gyre" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new.replace("\\0", old), 1))
    return abi.breaks(abi.describe(folder / "include"), baseline)


def test_growth_passes(baseline, tmp_path):
    assert breaks_after(GROWTH.values(), baseline, tmp_path) == ""


@pytest.mark.parametrize("change", BREAKS)
def test_a_break_fails_even_among_growth(change, baseline, tmp_path):
    report = breaks_after([BREAKS[change], *GROWTH.values()], baseline, tmp_path)
    assert "Functions changes summary" in report


def test_the_library_must_export_just_what_is_declared(baseline, tmp_path):
    library = tmp_path / "other.so"
    source = "void gy_erf(void) {} void helper(void) {}"
    subprocess.run(
        ["gcc", "-shared", "-xc", "-", "-o", library], input=source, text=True, check=True
    )
    faults = abi.export_faults(baseline.read_text(), library)
    assert "gy_tanh is declared, but not exported" in faults
    assert "helper is exported, but not declared" in faults
    assert not any("gy_erf " in fault for fault in faults)
