"""``python -m mne_sbl`` is the ``mne-sbl`` command."""

from .cli import main

if __name__ == "__main__":
    raise SystemExit(main())
