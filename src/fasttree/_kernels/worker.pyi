from collections.abc import Callable

from typing_extensions import disjoint_base

FIRST_EXCEPTION: str
__pyx_capi__: dict[str, object]

@disjoint_base
class Team:
    def __init__(
        self, n_threads: int, parallel_above: int, progress: Callable[[float], object] | None
    ) -> None: ...
    def run(self, *tasks: Callable[[], object]) -> None: ...
