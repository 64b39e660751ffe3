"""The kinds of data that can be fitted, and what a fit of each can show."""

from enum import StrEnum
from typing import TypeAlias

import mne

Data: TypeAlias = mne.Evoked | mne.BaseEpochs | mne.io.BaseRaw


class Fitted(StrEnum):
    """What was fitted. Each is equal to its name in lower case."""

    EVOKED = "evoked"
    CONDITIONS = "conditions"
    EPOCHS = "epochs"
    RAW = "raw"
    POWER = "power"

    @property
    def is_average(self) -> bool:
        """Whether the Evokeds that the fit shows are the very data that it fitted."""
        return self in (Fitted.EVOKED, Fitted.CONDITIONS)

    @property
    def is_joint(self) -> bool:
        """Whether results come as lists, with an item for each condition."""
        return self is Fitted.CONDITIONS

    @property
    def has_times(self) -> bool:
        """Whether the data are locked to an event, so that a source has a latency."""
        return self not in (Fitted.RAW, Fitted.POWER)

    @property
    def has_trials(self) -> bool:
        """Whether single trials were fitted, while their average is shown."""
        return self is Fitted.EPOCHS

    @property
    def is_contrast(self) -> bool:
        """Whether the sources are changes of power between two states, with no time course."""
        return self is Fitted.POWER

    __repr__ = str.__repr__
