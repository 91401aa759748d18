"""The vector loops, compiled once for each instruction set and chosen at run time."""

from functools import cache
from importlib import import_module

from fasttree._kernels.vectors import portable
from fasttree._kernels.vectors.instruction_sets import INSTRUCTION_SETS

# Those that were built and that this processor runs, the fastest last.
RUNNABLE = tuple(
    each.name for place, each in enumerate(INSTRUCTION_SETS) if (portable.RUNNABLE >> place) & 1
)


@cache
def loops_for(name: str) -> tuple[object, object]:
    """Return an instruction set's loops and its build of `_splitter`, as the kernels take them."""
    if name not in RUNNABLE:
        raise ValueError(f"This processor runs {RUNNABLE}, not {name!r}.")
    splitter = "fasttree._splitter" if name == "portable" else f"{__name__}.{name}_splitter"
    return import_module(f"{__name__}.{name}").loops, import_module(splitter).splitter
