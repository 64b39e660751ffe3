"""``mne-sbl compare``: SBL against the Lasso limit on one recording."""

from __future__ import annotations

import argparse

from .arguments import add_inputs, add_model, add_output, model_options

#: The methods whose fits are written, and what follows the condition in their files' names.
_SAVED = {"SBL": "sbl", "Lasso limit": "lasso", "Default": "default"}
_SAVED |= {"SBL, best": "sbl-best", "Lasso, best": "lasso-best"}
_TABLES = ("path.csv", "comparison.csv")


def register(commands: argparse._SubParsersAction[argparse.ArgumentParser]) -> None:
    """Add the command's parser."""
    parser = commands.add_parser(
        "compare",
        help="compare SBL with the Lasso limit on a recording",
        description="For each condition, score SBL and the Lasso on held-out trials or sensors, "
        "and follow the path between them. Write a figure, tables, the fits and an HTML report.",
    )
    add_inputs(parser)
    add_model(parser, hyperprior=False)
    group = parser.add_argument_group("path")
    group.add_argument("--n-points", type=int, default=20, metavar="N", help="(default: 20)")
    group.add_argument(
        "--fraction",
        type=float,
        default=0.3,
        help="the Lasso's penalty, as a share of the one that leaves no source (default: 0.3)",
    )
    add_output(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> None:
    """Follow each condition's path, write the results and print the comparisons."""
    from .._output import output_folder, safe_names, write_table
    from ..meeg.result.summary import COLUMNS
    from ..meeg.tools.lasso_path import sbl_lasso_path
    from ..viz.report import add_path, make_report
    from .inputs import read_inputs
    from .results import REPORT, TABLE, fit_files, progress, write_fit_files

    inputs, anatomy = read_inputs(arguments), arguments.subjects_dir
    options = model_options(arguments)
    options |= {"n_points": arguments.n_points, "fraction": arguments.fraction}
    stems = safe_names(inputs.names)
    names = [REPORT, TABLE, *_TABLES, *(f"{stem}-path.png" for stem in stems)]
    names += [name for s in stems for end in _SAVED.values() for name in fit_files(f"{s}.{end}")]
    report = make_report([], title=f"SBL against the Lasso limit on {arguments.evoked.name}")
    points, methods, sources, texts = [], [], [], []
    with output_folder(arguments.out, names, overwrite=arguments.overwrite) as draft:
        evokeds = progress(inputs.evokeds, "Comparing")
        for evoked, noise, name, stem in zip(
            evokeds, inputs.noises, inputs.names, stems, strict=True
        ):
            path = sbl_lasso_path(evoked, inputs.forward, noise, **options)
            png = add_path(report, path, section=name, subjects_dir=anatomy, inputs=inputs.files)
            (draft / f"{stem}-path.png").write_bytes(png)
            for method, end in _SAVED.items():
                write_fit_files(draft / f"{stem}.{end}", path.methods[method], anatomy)
            sources += [{"condition": name} | row for row in path.sources(anatomy)]
            points += [{"condition": name} | row for row in path.rows()]
            methods += [{"condition": name} | row for row in path.comparison]
            texts.append(f"== {name} ==\n{path}\n")
        for table, rows in zip(_TABLES, (points, methods), strict=True):
            write_table(draft / table, rows)
        write_table(draft / TABLE, sources, ["condition", "method", *COLUMNS])
        report.save(draft / REPORT, open_browser=False)
    print(*texts, f"Wrote {arguments.out / REPORT} and the files beside it.", sep="\n")
