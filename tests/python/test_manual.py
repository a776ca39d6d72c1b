"""The examples of the manual run, and their assertions hold."""

import re
from pathlib import Path

import gyre as gy
import pytest


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/python.md", "docs/weights.md"])
def test_examples(page):
    text = (Path(__file__).resolve().parents[2] / page).read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {})


def test_every_public_function_and_method_has_a_docstring():
    public = {name: getattr(gy, name) for name in dir(gy) if not name.startswith("_")}
    ours = {n: x for n, x in public.items() if getattr(x, "__module__", "").startswith("gyre.")}
    for name, kind in list(ours.items()):
        members = vars(kind) if isinstance(kind, type) else {}
        ours |= {f"{name}.{m}": getattr(kind, m) for m in members if not m.startswith("_")}
    assert len(ours) > 200
    assert [name for name, x in ours.items() if callable(x) and not x.__doc__] == []
