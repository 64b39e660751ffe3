"""``mne-sbl compare``: SBL against the Lasso limit on one recording."""

import argparse

from tqdm import tqdm

from .._output import safe_names, write_table
from ..meeg.result.summary import COLUMNS
from ..meeg.tools.lasso_path import sbl_lasso_path
from ..viz.report import add_path, make_report
from .arguments import model_options
from .results import REPORT, TABLE, fit_files, progress, write_fit_files
from .session import Session

#: The methods whose fits are written, and what follows the condition in their files' names.
_SAVED = {"SBL": "sbl", "Lasso limit": "lasso", "Default": "default"}
_SAVED |= {"SBL, best": "sbl-best", "Lasso, best": "lasso-best"}
_TABLES = ("path.csv", "comparison.csv")


def run(arguments: argparse.Namespace) -> None:
    """Follow each condition's path, write the results and print the comparisons."""
    session = Session(arguments)
    conditions, anatomy = session.conditions(), session.subjects_dir
    options = model_options(arguments)
    options |= {"n_points": arguments.n_points, "fraction": arguments.fraction}
    stems = safe_names(conditions)
    names = [REPORT, TABLE, *_TABLES, *(f"{stem}-path.png" for stem in stems)]
    names += [name for s in stems for end in _SAVED.values() for name in fit_files(f"{s}.{end}")]
    report = make_report([], title=f"SBL against the Lasso limit on {arguments.evoked.name}")
    points, methods, sources = [], [], []
    with session.output(names) as draft:
        for stem, name in zip(progress(stems, "Comparing"), conditions, strict=True):
            path = sbl_lasso_path(*conditions[name], **options)
            png = add_path(report, path, section=name, subjects_dir=anatomy, inputs=session.steps)
            (draft / f"{stem}-path.png").write_bytes(png)
            for method, end in _SAVED.items():
                write_fit_files(draft / f"{stem}.{end}", path.methods[method], anatomy)
            sources += [{"condition": name} | row for row in path.sources(anatomy)]
            points += [{"condition": name} | row for row in path.rows()]
            methods += [{"condition": name} | row for row in path.comparison]
            tqdm.write(f"== {name} ==\n{path}\n")
        for table, rows in zip(_TABLES, (points, methods), strict=True):
            write_table(draft / table, rows)
        write_table(draft / TABLE, sources, ["condition", "method", *COLUMNS])
        report.save(draft / REPORT, open_browser=False)
