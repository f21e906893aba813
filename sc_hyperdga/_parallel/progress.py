"""Progress bars."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from tqdm.auto import tqdm

from .._log import is_progress_enabled
from .workers import raise_if_cancelled, worker_state

_BAR_DELAY_SECONDS = 2


@contextmanager
def open_progress_bar(total: int | None, title: str | None) -> Iterator[tqdm | None]:
    """Open a bar that appears after `_BAR_DELAY_SECONDS`. There is none in a worker, or without a `title`."""
    if not title or worker_state.get() or not is_progress_enabled():
        yield None
        return
    with tqdm(total=total, desc=title, delay=_BAR_DELAY_SECONDS, leave=False, miniters=0, smoothing=0) as bar:
        yield bar


def track_progress[Item](items: Iterable[Item], total: int | None, title: str | None) -> Iterator[Item]:
    """Iterate over `items` with a progress bar, and check for cancellation before each."""
    with open_progress_bar(total, title) as bar:
        for item in items:
            raise_if_cancelled()
            yield item
            if bar is not None:
                bar.update()
