"""A page's C blocks make one file, and its console blocks show what really happens with that."""

import os
import re
import subprocess

import pytest
from pages import PAGES, ROOT, blocks

STRICT_CC = 'cc() { command "$CC" -std=c11 -Wall -Wpedantic -Werror "$@"; }'


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md"])
def test_the_session_is_as_shown(page, tmp_path):
    session = "".join(blocks(page, "console"))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", session, re.MULTILINE)
    assert steps and steps[-1][1]
    (tmp_path / re.search(r"\w+\.c\b", session)[0]).write_text("\n".join(blocks(page, "c")))
    (tmp_path / "include").symlink_to(ROOT / "include")
    (tmp_path / "build").symlink_to(os.environ["GYRE_BUILD"])

    for command, shown in steps:
        run = subprocess.run(
            ["bash", "-c", f"{STRICT_CC}; {command}"], cwd=tmp_path, capture_output=True, text=True
        )
        assert run.stdout + run.stderr == shown, command
        assert run.returncode == (1 if run.stderr else 0), command


# The programs of the first two are run above, and the last shows the library's own source.
OTHERWISE_CHECKED = {"README.md", "docs/tutorial.md", "docs/architecture.md"}
WITH_C = [page for page in PAGES if blocks(page, "c") and page not in OTHERWISE_CHECKED]
HEADERS = ["gyre/gyre.h", "gyre/onnx.h", "gyre/onnx_export.h", "math.h", "stdio.h", "stdlib.h", "string.h"]


@pytest.mark.parametrize("page", WITH_C)
def test_the_c_blocks_compile(page):
    """They are whole functions and declarations, which may use those before them."""
    folders = [ROOT / "include", ROOT / "onnx/include", f"{os.environ['GYRE_BUILD']}/examples/export"]
    flags = ["-std=c11", "-Wall", "-Wpedantic", "-Werror", "-Wno-unused-function", "-fsyntax-only"]
    flags += [f"-I{folder}" for folder in folders] + [f"-include{header}" for header in HEADERS]
    source = "\n".join(blocks(page, "c"))
    subprocess.run([os.environ["CC"], *flags, "-xc", "-"], input=source, text=True, check=True)
