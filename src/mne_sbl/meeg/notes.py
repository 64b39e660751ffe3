"""Tell the caller what was decided on their behalf."""

from __future__ import annotations

from mne.utils import logger


class Notes(list[str]):
    """The sentences that end up in ``fit.notes``. Each is logged as it is added."""

    def tell(self, text: str) -> None:
        """Record a routine decision."""
        self.append(text)
        logger.info(text)

    def warn(self, text: str) -> None:
        """Record something that the caller should look into."""
        self.append(text)
        logger.warning(text)
