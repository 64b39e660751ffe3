"""MNE's logging level for one call, safe among threads.

``mne.use_log_level`` restores the level that it found, which may be another thread's. Here the
first block to start records the caller's level and the last to end restores it. Meanwhile the
logger is as open as any thread needs, and a filter holds each thread to its own level.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from mne.utils import logger
from tqdm.auto import tqdm

_NAMES = ("DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL")

T = TypeVar("T")


class _Levels(logging.Filter):
    """The level of each thread that is in a block, and the one to go back to."""

    def __init__(self) -> None:
        super().__init__()
        self.lock = threading.Lock()
        self.threads: dict[int, int] = {}
        self.resting = self.lowest = logger.level

    def filter(self, record: logging.LogRecord) -> bool:
        others = self.resting if self.lowest < self.resting else logging.NOTSET
        return record.levelno >= self.threads.get(threading.get_ident(), others)

    def enter(self, level: int | None) -> int | None:
        """Set this thread's level, and return that of the enclosing block."""
        with self.lock:
            if not self.threads:
                self.resting = logger.level
            outer = self.threads.get(thread := threading.get_ident())
            inherited = self.resting if outer is None else outer
            self.threads[thread] = inherited if level is None else level
            self._apply()
        return outer

    def leave(self, outer: int | None) -> None:
        with self.lock:
            if outer is None:
                del self.threads[threading.get_ident()]
            else:
                self.threads[threading.get_ident()] = outer
            self._apply()

    def _apply(self) -> None:
        self.lowest = min(self.threads.values(), default=self.resting)
        logger.setLevel(self.lowest)
        (logger.addFilter if self.threads else logger.removeFilter)(self)


_levels = _Levels()


@contextmanager
def log_level(verbose: bool | str | int | None) -> Iterator[None]:
    """Set MNE's logging level for this thread, within the block. None keeps it as it is."""
    outer = _levels.enter(_number(verbose))
    try:
        yield
    finally:
        _levels.leave(outer)


def progress(items: Iterable[T], total: int, title: str) -> Iterable[T]:
    """Show a progress bar over ``items``, unless MNE's logging level is above INFO."""
    return tqdm(items, title, total, leave=False, disable=not logger.isEnabledFor(logging.INFO))


def _number(verbose: bool | str | int | None) -> int | None:
    if isinstance(verbose, bool):
        return logging.INFO if verbose else logging.WARNING
    if verbose is None or isinstance(verbose, int):
        return verbose
    if isinstance(verbose, str) and verbose.upper() in _NAMES:
        return logging.getLevelNamesMapping()[verbose.upper()]
    raise (ValueError if isinstance(verbose, str) else TypeError)(
        f"verbose must be None, a bool, a number or one of {', '.join(_NAMES)}, not {verbose!r}."
    )
