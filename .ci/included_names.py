"""Checks that each included Cython file lists the names that it uses from the others.

Included files share one namespace, so the compiler never asks. With `--write`, the lists are
rewritten instead.
"""

import re
import sys
import textwrap
from pathlib import Path

PACKAGE = Path("src/fasttree")
KERNELS = PACKAGE / "_kernels"
USED_BY_ALL = {"problem.pxi", "tuning.pxi"}
LINE_WIDTH = 100

LISTS = re.compile(r"#\n(# From \S+\.(pxi|pyx): .*\n(#     .*\n)*)+")
DEFINITIONS = [
    r"^(?:cdef (?:struct|class|union|enum)|ctypedef fused) (\w+)",  # types
    r"^ctypedef .*\(\*(\w+)\)",  # types of functions
    r"^c?def [^=(\n]*?(\w+)\(",  # functions
    r"^(?:cdef (?:const )?\w+ )?([A-Z_]+) =",  # constants
]


def code_of(path: Path) -> str:
    """A file without its comments and strings."""
    return re.sub(r'""".*?"""|"[^"\n]*"|#[^\n]*', "", path.read_text(), flags=re.DOTALL)


def defined_in(code: str) -> set[str]:
    names = {name for pattern in DEFINITIONS for name in re.findall(pattern, code, re.MULTILINE)}
    for members in re.findall(r"^cdef enum.*\n((?: .*\n|\n)+)", code, re.MULTILINE):
        names.update(re.findall(r"\w+", re.sub(r"=.*", "", members)))
    return names


def used_in(code: str) -> set[str]:
    """A name in lower case may be a local variable, so it counts only where it is called."""
    return set(re.findall(r"(?<![.\w])([A-Z]\w*|\w+(?=\())", code))


def with_lists(path: Path, unit: dict[Path, str]) -> str:
    """A file's text, with the right lists at the end of its opening comment."""
    foreign = used_in(unit[path]) - defined_in(unit[path])
    lines = []
    for other, code in unit.items():
        if other.name not in USED_BY_ALL and (names := sorted(foreign & defined_in(code))):
            place = other.relative_to(KERNELS).as_posix()
            entry = f"# From {place}: {', '.join(names)}"
            lines += textwrap.wrap(entry, LINE_WIDTH, subsequent_indent="#     ")
    opening, rest = LISTS.sub("", path.read_text()).split("\n\n", 1)
    return "\n".join([opening, "#", *lines] if lines else [opening]) + "\n\n" + rest


def main() -> None:
    for root in sorted(PACKAGE.rglob("*.pyx")):
        names = re.findall(r'^include "(.+)"', root.read_text(), re.MULTILINE)
        included = [root.parent / name for name in names]
        unit = {path: code_of(path) for path in [root, *included]}
        for path in included:
            if (text := with_lists(path, unit)) == path.read_text():
                continue
            if "--write" not in sys.argv:
                sys.exit(f"{path} lists the wrong names. Run: python {sys.argv[0]} --write")
            path.write_text(text)


if __name__ == "__main__":
    main()
