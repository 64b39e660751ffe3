"""Many subjects: find their files, fit them in parallel, and combine the results."""

from .group import GroupResult, group_result
from .patterns import Study
from .run import StudyRun, run_study
from .sites import Site

__all__ = ["GroupResult", "Site", "Study", "StudyRun", "group_result", "run_study"]
