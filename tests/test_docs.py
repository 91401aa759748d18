"""The examples in the docstrings, and the Python snippets in the README and the manual."""

import doctest
import importlib
import re
import textwrap
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
PROMPT = ">>> "
OPENING_FENCE = "```python"
SNIPPET = re.compile(rf"^ *{OPENING_FENCE}\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


def files_with(marker, paths):
    """A case of a path and its text for each file that holds the marker."""
    texts = {path: path.read_text(encoding="utf-8") for path in sorted(paths)}
    return [
        pytest.param(path, text, id=path.relative_to(ROOT).as_posix())
        for path, text in texts.items()
        if marker in text
    ]


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    """Examples write files and open figures."""
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


@pytest.mark.parametrize(("path", "text"), files_with(PROMPT, SOURCE.rglob("*.py")))
def test_docstring_examples_print_what_they_show(path, text):
    name = ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__")
    results = doctest.testmod(importlib.import_module(name), verbose=False)
    assert results.failed == 0
    assert results.attempted >= text.count(PROMPT), "doctest did not find every example"


@pytest.mark.parametrize(
    ("path", "text"), files_with(OPENING_FENCE, [ROOT / "README.md", *ROOT.glob("docs/*.md")])
)
def test_a_pages_snippets_run_in_order(path, text):
    snippets = list(SNIPPET.finditer(text))
    assert len(snippets) == text.count(OPENING_FENCE), "a fence is malformed"
    namespace = {"__name__": "__main__"}
    for snippet in snippets:
        # With these, a traceback gives the line of the page.
        blank_lines = "\n" * text.count("\n", 0, snippet.start(1))
        exec(compile(blank_lines + textwrap.dedent(snippet[1]), path, "exec"), namespace)
