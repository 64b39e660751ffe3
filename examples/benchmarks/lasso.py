"""Compare SBL with the Lasso on every sample recording on this machine, by held-out data.

    python examples/benchmarks/lasso.py [--out DIR] [NAME ...]

It takes the recordings in ``MNE_SBL_DATA``, and MNE's sample and somato sets if they have been
downloaded. Names, such as ``motor``, choose those that begin so. ``--out`` also writes reports.
"""

import argparse
import os
import sys
from pathlib import Path

import mne
import real_cases
from real_heads import inverted_head
from recordings import recordings
from setups import data_folder
from timing import print_table

from mne_sbl import sbl_lasso_path, viz
from mne_sbl._output import output_folder, safe_names

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))  # data_fetch is not installed

import data_fetch

CONDITIONS = ("Left Auditory", "Right Auditory", "Left visual", "Right visual")
TUNED = ("SBL, best", "Lasso, best", "SBL, matched", "Lasso, matched")


def responses():
    """Yield (name, evoked, forward, noise) for each recording that holds a response."""
    if data_fetch.find("sample"):
        for condition in CONDITIONS:
            each = data_fetch.load_sample(condition)
            yield f"sample, {condition}", each.evoked, each.forward, each.noise_cov
    if data_fetch.find("somato"):
        each = data_fetch.load_somato()
        yield "somato", each.evoked, each.forward, each.noise_cov
    if "MNE_SBL_DATA" not in os.environ:
        return
    for name, evoked, forward, noise_cov, *_ in recordings():
        yield name.removesuffix(" (left, right)"), evoked, forward, noise_cov
    for name in real_cases.continuous_names(("attention", "motor")):
        trials = real_cases.cued_trials(name)
        yield name, trials.epochs.average(), trials.forward, trials.epochs
    for file in sorted((data_folder() / "averages").glob("*-ave.fif.gz")):
        name, evoked = file.name.removesuffix("-ave.fif.gz"), mne.read_evokeds(file)[0]
        yield name, evoked, inverted_head(name, evoked.info), None


def compare(name, evoked, forward, noise, out):
    """Return a recording's row of the table, and write its report."""
    path = sbl_lasso_path(evoked, forward, noise, n_points=20 if out else 2)
    if out:
        file = f"{safe_names([name])[0]}.html"
        with output_folder(out, [file]) as draft:
            viz.make_report(path, title=name).save(draft / file, open_browser=False)
    rows = {row["method"]: row for row in path.comparison}
    cells = [
        f"{rows[m]['held_out']:z.1%} ({rows[m]['n_sources']})" if m in rows else "" for m in TUNED
    ]
    sbl, lasso = (rows[m]["total_nAm"] if m in rows else 0 for m in TUNED[2:])
    unit = "trials" if "held-out trials" in path.conclusion else "sensors"
    return [name, unit, *cells, f"{lasso / sbl:.0%}" if sbl else ""]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""])
    parser.add_argument("--out", type=Path, help="a folder for one report a recording")
    arguments = parser.parse_args()
    if not ("MNE_SBL_DATA" in os.environ or data_fetch.find("sample") or data_fetch.find("somato")):
        sys.exit("There is no recording. Run `python -m data_fetch sample`, or set MNE_SBL_DATA.")
    mne.set_log_level("error")
    chosen = (each for each in responses() if each[0].startswith(tuple(arguments.names)))
    header = ("recording", "held out", *TUNED, "Lasso's amplitude")
    print_table(header, (compare(*each, arguments.out) for each in chosen))


if __name__ == "__main__":
    main()
