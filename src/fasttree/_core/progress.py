"""The progress bar of `verbose=True`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes how much is done so far. The kernels call it every few milliseconds, and stop if it raises.
Progress = Callable[[float], object]


@contextmanager
def progress_bar(total: int, unit: str, *, shown: bool) -> Iterator[Progress | None]:
    """Yield the function that moves the bar, or None if there is no bar."""
    if not shown:
        yield None
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc="Growing", unit=unit, unit_scale=unit == "rows") as bar:
        yield lambda done: bar.update(min(int(done), total) - bar.n)
        bar.update(total - bar.n)
