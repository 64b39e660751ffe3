"""MNE's logging level among threads."""

import logging
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import mne
import pytest
from mne.utils import logger

from mne_sbl import fit_inverse
from mne_sbl.meeg.verbosity import log_level


@pytest.fixture
def messages():
    seen, handler = [], logging.Handler()
    handler.emit = lambda record: seen.append(record.getMessage())
    logger.addHandler(handler)
    with mne.use_log_level("warning"):
        yield seen
    logger.removeHandler(handler)


def test_each_thread_has_its_level_and_the_callers_comes_back(messages):
    entered, released = [Event(), Event()], [Event(), Event()]

    def work(number, verbose):
        with log_level(verbose):
            entered[number].set()
            assert released[number].wait(30)
            logger.info(f"info {number}")
            logger.warning(f"warning {number}")

    with ThreadPoolExecutor(2) as pool:
        futures = []
        for number, verbose in enumerate(["critical", True]):
            futures.append(pool.submit(work, number, verbose))
            assert entered[number].wait(30)
        logger.info("info outside")
        logger.warning("warning outside")
        for event, future in zip(released, futures, strict=True):  # the first in is the first out
            event.set()
            future.result()
    assert messages == ["warning outside", "info 1", "warning 1"]
    assert logger.level == logging.WARNING


def test_blocks_nest_and_survive_errors(messages):
    filters = list(logger.filters)
    with pytest.raises(KeyError), log_level("info"):
        with log_level("error"), log_level(None):
            logger.warning("hidden")
        logger.info("shown")
        mne.set_log_level("error")  # as a race between two of MNE's own calls leaves it
        raise KeyError
    assert (messages, logger.level, logger.filters) == (["shown"], logging.WARNING, filters)
    with pytest.raises(ValueError, match="verbose must be"), log_level("loud"):
        pass


def test_fits_in_threads_leave_the_level_as_it_was(eeg, messages):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: fit_inverse(eeg.evoked, eeg.forward, verbose="critical"), range(8)))
    assert logger.level == logging.WARNING
