"""What NVIDIA's own compiler and headers make of the back end. None of it needs a GPU."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from nvrtc import SOURCE, TOOLKIT, compile_kernel

BUILD = Path(os.environ["GYRE_BUILD"])
H100 = "132 256 232448"
A100 = "108 256 166912"

HEADER_CHECK = """
#include <cuda.h>
#include <nvrtc.h>
#include <string.h>
#include "device/cuda_calls.h"

#define SAME_VALUE(ours, theirs, value) _Static_assert((int)ours == (int)theirs, #theirs);
EACH_CUDA_CONSTANT(SAME_VALUE)

/* Their header turns a name into its symbol by a macro. */
#define QUOTED(name) #name
#define SAME_CALL(name, suffix, parameters) \\
    _Static_assert(__builtin_types_compatible_p(unsigned parameters, __typeof__(name)), #name); \\
    if (strcmp(QUOTED_EXPANSION(name), #name #suffix) != 0) return 1;
#define QUOTED_EXPANSION(name) QUOTED(name)

int main(void) {
    EACH_DRIVER_CALL(SAME_CALL)
    EACH_NVRTC_CALL(SAME_CALL)
}
"""


def test_our_declarations_are_those_of_the_real_headers(tmp_path):
    (tmp_path / "main.c").write_text(HEADER_CHECK)
    includes = [f"-I{SOURCE}", f"-I{TOOLKIT}/include"]
    subprocess.run(["cc", "-Werror", *includes, "main.c"], cwd=tmp_path, check=True)
    subprocess.run([tmp_path / "a.out"], check=True)


def kernels_of(command, folder, shape, **settings):
    """The texts that a program gives the double."""
    settings |= {"GYRE_DEVICE": "cuda", "LD_LIBRARY_PATH": str(BUILD / "tests/double")}
    settings |= {"GYRE_DOUBLE_SHAPE": shape, "GYRE_DOUBLE_TEXTS": str(folder)}
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, check=False)
    return [path.read_text() for path in sorted(folder.iterdir())], done.stderr.decode()


@pytest.mark.parametrize(("architecture", "shape"), [(80, A100), (90, H100)])
@pytest.mark.parametrize("name", "tiny mlp lstm cell online tagger ode filter".split())
def test_a_workload_compiles_with_no_spills(name, architecture, shape, tmp_path):
    """A function that the kernel calls may still save registers for it, as any function does."""
    command = [BUILD / "gyre-bench", name, "--untimed"]
    texts, said = kernels_of(command, tmp_path, shape, GYRE_DOUBLE_CC="false")
    if not texts and name in ("mlp", "lstm", "cell", "tagger", "filter"):
        pytest.skip(said)  # It lacks its data.
    compiles, log = compile_kernel(texts[0], architecture)
    assert compiles, log
    assert re.search(r"for gyre_kernel\n.* (\d+) bytes spill stores", log)[1] == "0"


def test_generated_programs_compile(tmp_path):
    texts, _ = kernels_of([BUILD / "tests/random_programs", "40", "3", "0"], tmp_path, "4 64 24576")
    assert len(texts) > 10
    for text in sorted(texts, key=len)[:10]:
        compiles, log = compile_kernel(text, 90)
        assert compiles, log


def test_sorts_factorisations_and_draws_compile(tmp_path):
    """The workloads have none of these, and the double builds them as C, where NVRTC reads C++."""
    test = Path(__file__).with_name("test_against_cpu.py::test_reference_kernels_and_draws")
    command = [BUILD / "venv/bin/python", "-B", "-m", "pytest", "-p", "no:cacheprovider", test]
    settings = {"PYTHONPATH": str(BUILD / "python"), "GYRE_DOUBLE_CC": "false"}
    (text, *_), _ = kernels_of(command, tmp_path, H100, **settings)
    compiles, log = compile_kernel(text, 90)
    assert compiles, log
