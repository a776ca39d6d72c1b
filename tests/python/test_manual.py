"""The examples of the manual run, and their assertions hold."""

import re
from pathlib import Path

import gyre as gy
import pytest


def read(page):
    return (Path(__file__).resolve().parents[2] / page).read_text(encoding="utf-8")


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


PAGES = [
    "tutorial",
    "python",
    "control-flow",
    "layers",
    "rnn",
    "data",
    "training",
    "weights",
    "replicas",
    "transforms",
    "solvers",
    "export",
]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_examples(page, tmp_path, monkeypatch):
    """A page's Python blocks make one program, which may write into its working folder."""
    monkeypatch.chdir(tmp_path)
    examples = blocks(read(page), "python")
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {})


def test_the_listings_in_the_architecture_are_the_compilers(monkeypatch, context):
    if context.instruction_set == "portable":
        pytest.skip("the listings have multiply-adds")
    text = read("docs/architecture.md")
    traced, optimised = blocks(text, "ir")
    for skipped, name, shown in [
        ("all", "ir", traced),
        ("", "ir", optimised),
        ("", "plan", blocks(text, "plan")[0]),
    ]:
        monkeypatch.setenv("GYRE_SKIP_PASSES", skipped)
        names = {}
        exec(blocks(text, "python")[0], names)
        assert all(part in re.sub("  # .*", "", names[name]) for part in shown.split("...\n"))


def test_every_public_function_and_method_has_a_docstring():
    public = {name: getattr(gy, name) for name in dir(gy) if not name.startswith("_")}
    ours = {n: x for n, x in public.items() if getattr(x, "__module__", "").startswith("gyre.")}
    for name, kind in list(ours.items()):
        members = vars(kind) if isinstance(kind, type) else {}
        ours |= {f"{name}.{m}": getattr(kind, m) for m in members if not m.startswith("_")}
    assert len(ours) > 200
    assert [name for name, x in ours.items() if callable(x) and not x.__doc__] == []
