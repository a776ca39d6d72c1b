"""The last release's programs still build and run: its examples, and those in its manual.

programs/ has them as they were. One changes only by an upgrade step that CHANGELOG.md gives.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAMS = Path(__file__).resolve().parent / "programs"
BUILD = os.environ["GYRE_BUILD"]
GYRE = [f"-I{PROGRAMS.parents[2]}/include", f"-L{BUILD}", f"-Wl,-rpath,{BUILD}", "-lgyre"]
SEEDED = """
import gyre, runpy, sys
with gyre.Context(seed=0):
    runpy.run_path(sys.argv[1], run_name="__main__")
"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def build(source, *more):
    is_c = source.endswith(".c")
    compiler = [os.environ["CC"], "-std=c11"] if is_c else ["c++", "-std=c++17"]
    flags = ["-D_POSIX_C_SOURCE=200809L", "-Werror", "-o", "program"]
    run(*compiler, *flags, PROGRAMS / source, *more, "-lm", "-lz")
    return "./program"


@pytest.mark.parametrize("source", ["kalman.c", "ode.c", "seq2seq.c", "stream.c", "drag.cpp"])
def test_an_example_that_checks_its_own_result(source):
    run(build(source, *GYRE))


@pytest.mark.parametrize("source", ["conllu_tagger.c", "fashion_lstm.c"])
def test_an_example_that_needs_outside_data_builds(source):
    build(source, *GYRE)


def test_exported_code_serves_the_program_that_was_written_for_it():
    run(build("export/pretrain.c", *GYRE), "gru")
    run(build("export/fine_tune.c", "-I.", "gru.c"))


def test_the_readme_finds_its_rate():
    assert run(build("first.c", *GYRE)) == "rate 1.9572\n"


def test_the_tutorial_trains_and_resumes():
    program = build("remainders.c", *GYRE)
    assert run(program, "2027") == "starting at step 0\nheld-out accuracy 1.00\n2027 leaves 2\n"
    assert run(program, "1000") == "starting at step 2000\nheld-out accuracy 1.00\n1000 leaves 1\n"


@pytest.mark.parametrize("script", sorted(path.name for path in PROGRAMS.glob("*.py")))
def test_a_python_program(script):
    """It gets the seed that it had in the release, so that this test does not depend on chance."""
    run(sys.executable, "-B", "-c", SEEDED, PROGRAMS / script)
