"""Many subjects: find their files, fit them in parallel, and combine the results."""

from .effects import Effects
from .group import GroupResult
from .group_record import GroupRecord
from .joint.group_fit import fit_group
from .patterns import Study
from .run import StudyRun, run_study
from .separate import group_result
from .sites import Site

__all__ = [
    "Effects",
    "GroupRecord",
    "GroupResult",
    "Site",
    "Study",
    "StudyRun",
    "fit_group",
    "group_result",
    "run_study",
]
