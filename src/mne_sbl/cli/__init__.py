"""The ``mne-sbl`` command. Each command's module is imported only when it runs."""

import errno
import os
import sys
import warnings
from collections.abc import Sequence
from functools import cache
from pkgutil import resolve_name

from .parser import build_parser

#: The shell's exit status for a command stopped with Ctrl-C.
INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. An error is one message, with no traceback."""
    arguments = build_parser().parse_args(argv)
    os.environ["MPLBACKEND"] = "agg"
    from ..meeg.verbosity import log_level

    try:
        with log_level("warning"), warnings.catch_warnings():
            tell_once = cache(_tell)
            warnings.showwarning = lambda message, *_, **__: tell_once(f"warning: {message}")
            return resolve_name(f"{__name__}.{arguments.run}")(arguments) or 0
    except KeyboardInterrupt:
        _tell("interrupted")
        return INTERRUPTED
    except Exception as error:
        if arguments.traceback:
            raise
        _tell(" ".join(["error:", _explain(error), *getattr(error, "__notes__", ())]))
        return 1


def _tell(message: str) -> None:
    print(f"mne-sbl: {message}", file=sys.stderr)


def _explain(error: Exception) -> str:
    # HDF5 reports the system's error in its message, whatever the type of the exception.
    full = map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG))
    if reason := next((text for text in full if text in str(error)), None):
        return (
            f"The results do not fit on the disk ({reason}). No file was "
            "replaced. Free some space, or choose another --out."
        )
    if isinstance(error, ValueError | TypeError | OSError | ImportError):
        return str(error)
    return f"{error!r}. To see where it arose, run mne-sbl --traceback with the same arguments."
