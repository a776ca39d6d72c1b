"""All that the manual links to or names is there."""

import re

import gyre
import pytest
from pages import PAGES, ROOT, prose, read

HEADER_FILES = [*ROOT.glob("include/gyre/*.h"), *ROOT.glob("onnx/include/gyre/*.h")]
HEADERS = re.sub(r"/\*.*?\*/", "", "".join(map(read, HEADER_FILES)), flags=re.DOTALL)
each_page = pytest.mark.parametrize("page", PAGES)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = (ROOT / page).parent / path if path else ROOT / page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    assert [link for link in links if not leads_somewhere(page, link)] == []


@each_page
def test_paths(page):
    folders = r"bench|cli|cmake|docs|examples|include|scripts|src|tests|\.ci"
    paths = re.findall(rf"`((?:{folders})/[\w./-]*)[` ]", prose(page))
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_c_names(page):
    known = set(re.findall(r"\w+", HEADERS))
    known |= {name[:end] for name in known for end in range(len(name)) if name[end - 1] == "_"}
    assert set(re.findall(r"\b(?:gy|GY)_\w+", read(page))) - known == set()


@each_page
def test_c_options(page):
    """The members in `GY_OPTIONS(type, .member = ...)`, up to any options inside those."""
    for kind, settings in re.findall(r"GY_OPTIONS\((\w+),((?:(?!GY_OPTIONS)[^;`])*)", read(page)):
        members = re.search(rf"struct {kind} {{(.*?)}} {kind};", HEADERS, re.DOTALL)[1]
        assert set(re.findall(r" \.(\w+) =", settings)) <= set(re.findall(r"\w+", members)), kind


@each_page
def test_python_names(page):
    assert set(re.findall(r"\bgy\.([a-zA-Z]\w*)", read(page))) - set(gyre.__all__) == set()


def test_the_readme_lists_every_page():
    assert len(PAGES) > 10
    assert [p for p in PAGES if p.startswith("docs/") and f"]({p})" not in read("README.md")] == []
