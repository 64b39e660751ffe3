"""Write results without losing a file, and without letting a name become a path or a formula."""

from __future__ import annotations

import csv
import re
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

#: Bytes. File systems allow 255, and callers add their own endings.
MAX_NAME = 120
#: Windows takes these for devices, whatever follows them.
_DEVICES = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)
#: A spreadsheet runs a cell that starts with one of these.
_FORMULA_STARTS = ("=", "+", "-", "@")


def safe_name(text: str) -> str:
    """Turn any text into one portable file name: ``Auditory/Left`` becomes ``Auditory_Left``."""
    name = re.sub(r"[^\w-]+", "_", unicodedata.normalize("NFC", text))
    name = name.encode()[:MAX_NAME].decode(errors="ignore").strip("_-") or "unnamed"
    return f"{name}_" if _DEVICES.fullmatch(name) else name


def safe_names(texts: Iterable[str]) -> list[str]:
    """Give each text a safe name of its own, also on file systems that ignore case."""
    names: dict[str, str] = {}
    for text in texts:
        name = stem = safe_name(text)
        number = 1
        while name.casefold() in names:
            number += 1
            name = f"{stem}_{number}"
        names[name.casefold()] = name
    return list(names.values())


def write_table(
    path: str | Path, rows: Iterable[Mapping[str, object]], columns: Iterable[str] | None = None
) -> None:
    """Write rows as UTF-8 CSV. Text that a spreadsheet would run gets a leading apostrophe.

    None and NaN are left empty. ``columns`` defaults to every key of the rows, and gives an empty
    table its header.
    """
    rows = list(rows)
    names = list(columns or dict.fromkeys(name for row in rows for name in row))
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def _cell(value: object) -> object:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip().startswith(_FORMULA_STARTS) else value
    return "" if value is None or value != value else value


@contextmanager
def output_folder(
    folder: str | Path,
    names: Iterable[str] = (),
    *,
    overwrite: bool = False,
    earlier: Iterable[str] = (),
) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` once all of them are written.

    If the block fails, as it does on a full disk, ``folder`` keeps exactly what it held.

    Parameters
    ----------
    folder : path
        Created if need be. Its other files are left alone.
    names : iterable of str
        The files that the block may write. They are checked before it starts. With ``overwrite``,
        those that it does not write are removed, so that two runs are never mixed.
    overwrite : bool
        Replace files of the same name.
    earlier : iterable of str
        The files of an earlier run. They are replaced or removed even without ``overwrite``.
    """
    folder, owned = Path(folder).expanduser(), [Path(name) for name in names]
    stale = {Path(name) for name in earlier}
    _check_free(folder, owned, overwrite, stale)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".writing-", dir=folder)
    except OSError as error:
        raise type(error)(
            f"Cannot write in {folder}: {error.strerror}. Choose another folder."
        ) from error
    with scratch:
        draft = Path(scratch.name)
        yield draft
        written = sorted(path.relative_to(draft) for path in draft.rglob("*") if path.is_file())
        _check_free(folder, written, overwrite, stale)
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        for name in written:
            (draft / name).replace(folder / name)
        for name in stale.union(owned if overwrite else ()) - set(written):
            (folder / name).unlink(missing_ok=True)


@contextmanager
def output_file(path: str | Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path that becomes ``path`` once it is written. See `output_folder`."""
    path = Path(path)
    with output_folder(path.parent, [path.name], overwrite=overwrite) as draft:
        yield draft / path.name


def _check_free(folder: Path, names: list[Path], overwrite: bool, stale: set[Path]) -> None:
    for name in names:
        path = folder / name
        if path.is_dir():
            raise IsADirectoryError(f"{path} is a folder. Move it, or write somewhere else.")
        if path.exists() and not overwrite and name not in stale:
            raise FileExistsError(
                f"{path} exists. Write somewhere else, or replace it with overwrite=True "
                "(--overwrite on the command line)."
            )
