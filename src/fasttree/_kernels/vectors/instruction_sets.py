"""The one list of instruction sets. `setup.py` reads it too, so it imports nothing of ours."""

from typing import NamedTuple


class InstructionSet(NamedTuple):
    """One build of `lanes.pyx`. The module and its header of primitives bear its name."""

    name: str
    lanes: int  # the most float32 values in a vector
    features: tuple[str, ...]  # of x86-64, as GCC names them in flags and in run-time checks


INSTRUCTION_SETS = (
    InstructionSet("portable", 4, ()),
    InstructionSet("avx2", 8, ("avx2", "fma", "popcnt")),
    InstructionSet(
        "avx512", 16, ("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vpopcntdq", "fma")
    ),
)
