"""Tell the caller what was decided on their behalf."""

from __future__ import annotations

from mne.utils import logger, warn


class Notes(list[str]):
    """The sentences that end up in ``fit.notes``. Each is logged as it is added."""

    def __init__(self) -> None:
        super().__init__()
        self.warnings: list[str] = []
        self.mended: list[str] = []

    def tell(self, text: str) -> None:
        """Record a routine decision."""
        self.append(text)
        logger.info(text)

    def mend(self, text: str) -> None:
        """Record a fault of the input that was dealt with, and so is no reason to doubt the fit."""
        self.append(text)
        self.mended.append(text)
        logger.warning(text)

    def warn(self, text: str) -> None:
        """Record a reason to doubt the fit."""
        self.append(text)
        self.warnings.append(text)
        warn(text, module="mne_sbl", ignore_namespaces=("mne", "mne_sbl"))
