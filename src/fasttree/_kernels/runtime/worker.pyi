from collections.abc import Callable
from typing import Self

from typing_extensions import disjoint_base

FIRST_EXCEPTION: str
__pyx_capi__: dict[str, object]

@disjoint_base
class Team:
    @property
    def n_tasks(self) -> int: ...
    def __init__(
        self,
        n_threads: int = 1,
        parallel_above: int = 0,
        progress: Callable[[float], object] | None = None,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def stop(self) -> None: ...
    def run(self, task: Callable[..., object], *arguments: object) -> None: ...
