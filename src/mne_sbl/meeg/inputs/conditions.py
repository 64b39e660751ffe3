"""Recognise a condition under the names that MNE gives to pooled trials.

``epochs["Auditory"].average()`` is called ``0.46 × Auditory/Left + 0.54 × Auditory/Right``, with
other shares, and perhaps other terms, for each subject. What stays is the tag that all terms have.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

_SHARE = re.compile(r"\d\.\d+ [×*] ")
_BRACKETS = re.compile(r"\(([^()]* \+ [^()]*)\)")

Terms = frozenset[frozenset[str]]


def find_conditions(names: Mapping[int, str], text: str) -> list[int]:
    """Return the keys of the averages that ``text`` names, apart from the shares, or else tags.

    Of those with the tags, one that another pools is left out, so that no trial counts twice.
    """
    terms = {key: _terms(name) for key, name in names.items()}
    if same := [key for key in names if terms[key] == _terms(text)]:
        return same
    tagged = [key for key, name in names.items() if set(text.split("/")) <= set(_shared(name))]
    return [key for key in tagged if not any(terms[key] < terms[other] for other in tagged)]


def common_names(subjects: Mapping[str, Sequence[str]]) -> dict[str, list[str]]:
    """Give each subject's conditions the names under which they match across subjects.

    A name loses its shares. If the subjects pool different terms, it is their shared tags.
    """
    keys = {subject: _keys(names) for subject, names in subjects.items()}
    members = defaultdict(list)
    for subject, names in subjects.items():
        for key, name in zip(keys[subject], names, strict=True):
            members[key].append(name)
    chosen = {
        key: _SHARE.sub("", names[0])
        if len(set(map(_terms, names))) == 1
        else pooled_name(names[0])
        for key, names in members.items()
    }
    return {subject: _distinct([chosen[key] for key in own]) for subject, own in keys.items()}


def _keys(names: Sequence[str]) -> list[Terms]:
    """Identify each condition by its shared tags, or by its terms if another has those tags."""
    short = [_terms(pooled_name(name)) for name in names]
    counts = Counter(short)
    return [key if counts[key] == 1 else _terms(n) for key, n in zip(short, names, strict=True)]


def _parts(name: str) -> list[str]:
    """Split a pool into its terms. A difference is not a pool."""
    name = _SHARE.sub("", name)
    return [name] if " - " in name or name.startswith("-") else name.split(" + ")


def _terms(name: str) -> Terms:
    parts = _parts(name)
    return frozenset(frozenset([part] if " - " in part else part.split("/")) for part in parts)


def _shared(name: str) -> list[str]:
    """List the tags that every term has."""
    if " - " in name:
        return []
    first, *rest = (part.split("/") for part in _parts(name))
    return [tag for tag in first if all(tag in tags for tags in rest)]


def pooled_name(name: str) -> str:
    """Name a pool by its shared tags, also where it is one side of a contrast."""
    name = _BRACKETS.sub(lambda pool: "/".join(_shared(pool[1])) or pool[0], _SHARE.sub("", name))
    return "/".join(_shared(name)) or name


def _distinct(names: list[str]) -> list[str]:
    return [
        name if name and names.count(name) == 1 else f"{name or 'condition'} {index}"
        for index, name in enumerate(names)
    ]
