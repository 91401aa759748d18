"""The examples in the docstrings, and the snippets and links in the README and the manual."""

import doctest
import importlib
import io
import re
import textwrap
from contextlib import redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src"
PROMPT = ">>> "
OPENING_FENCE = "```python"
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
BLOCK_OR_HEADING = re.compile(
    r"^ *```(?P<language>\w*)\n(?P<body>.*?)^ *```$|^#+ (?P<heading>[^\n]*)",
    re.DOTALL | re.MULTILINE,
)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)")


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


def run_page(path, text):
    """Run the snippets in order, and return how many there were.

    A text block that follows a snippet, under the same heading, must be all that it printed.
    """
    namespace, printed, n_snippets = {"__name__": "__main__"}, None, 0
    for part in BLOCK_OR_HEADING.finditer(text):
        body, line = textwrap.dedent(part["body"] or ""), text.count("\n", 0, part.start()) + 1
        if part["heading"]:
            printed = None
        elif part["language"] == "python":
            with redirect_stdout(io.StringIO()) as output:
                # With the blank lines, a traceback gives the line of the page.
                exec(compile("\n" * line + body, path, "exec"), namespace)
            printed, n_snippets = output.getvalue(), n_snippets + 1
        elif part["language"] == "text" and printed is not None:
            assert body.rstrip() == printed.rstrip(), f"line {line} shows other output"
    return n_snippets


@pytest.mark.parametrize(("path", "text"), files_with(OPENING_FENCE, PAGES))
def test_a_pages_snippets_run_in_order_and_print_what_it_shows(path, text):
    assert run_page(path, text) == text.count(OPENING_FENCE), "a fence is malformed"


def test_output_that_a_snippet_does_not_print_is_noticed():
    page = "```python\nprint(1)\n```\n\nIt prints:\n\n```text\n1\n2\n```\n"
    with pytest.raises(AssertionError, match="line 7 shows other output"):
        run_page("page.md", page)


def anchors_in(path):
    parts = BLOCK_OR_HEADING.finditer(path.read_text(encoding="utf-8"))
    headings = [part["heading"].lower() for part in parts if part["heading"]]
    return {re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(("path", "text"), files_with("](", [*PAGES, ROOT / "CHANGELOG.md"]))
def test_a_pages_links_lead_somewhere(path, text):
    for file, anchor in LOCAL_LINK.findall(text):
        target = path.parent / file if file else path
        assert target.exists(), file
        assert not anchor or anchor in anchors_in(target), f"{file}#{anchor}"
