"""Every example in the docs and the docstrings runs, and every link leads somewhere."""

import doctest
import importlib
import re
from pathlib import Path

import pytest

import nonmax

ROOT = Path(__file__).parent.parent
SOURCE = Path(nonmax.__file__).parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MODULES = [
    ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>>" in path.read_text(encoding="utf-8")
]
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
        if ">>>" in block:
            example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            assert not doctest.DocTestRunner(optionflags=FLAGS).run(example, clear_globs=False).failed
            names = example.globs
        else:
            exec(compile(block, page.name, "exec"), names)
    for target in re.findall(
        r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", text, flags=re.DOTALL)
    ):
        assert (page.parent / target).exists(), target


@pytest.mark.parametrize("name", MODULES)
def test_docstrings(name):
    failed, attempted = doctest.testmod(importlib.import_module(name), optionflags=FLAGS)
    assert attempted and not failed


def test_the_reference_has_every_public_name():
    reference = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert [name for name in nonmax.__all__ if not re.search(rf"\b{name}\b", reference)] == []


def test_nothing_installs_nonmax_by_name():
    """It is not on PyPI, where the name may one day be a stranger's."""
    texts = {path.name: path.read_text(encoding="utf-8") for path in [*PAGES, *SOURCE.rglob("*.py")]}
    assert [
        name for name, text in texts.items() if re.search(r"pip install[^\n#`]* \W*nonmax(?!-)", text)
    ] == []
