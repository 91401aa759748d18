from collections.abc import Callable

class Team:
    def __init__(
        self, n_threads: int, parallel_above: int, progress: Callable[[float], object] | None
    ) -> None: ...
    def run(self, *tasks: Callable[[], object]) -> None: ...
