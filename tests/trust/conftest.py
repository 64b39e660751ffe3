"""Trials with two sources, and their clean fit."""

import pytest
from meeg.conftest import eeg as eeg
from meeg.conftest import heads as heads
from meeg.conftest import real as real
from meeg.test_noise_data import trials


@pytest.fixture
def epochs(eeg):
    return trials(eeg, 100)
