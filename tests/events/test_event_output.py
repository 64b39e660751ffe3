import csv
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import mne
import numpy as np
import pytest
from PIL import Image

from mne_sbl import fit_inverse, read_fit, viz
from mne_sbl.cli import main
from mne_sbl.simulation import simulate_response


@pytest.fixture(autouse=True)
def _few_frames(monkeypatch):
    monkeypatch.setattr("mne_sbl.viz.animation.MOST_FRAMES", 2)


@pytest.fixture(scope="module")
def forward_file(head, tmp_path_factory):
    head.forward.save(path := tmp_path_factory.mktemp("head") / "head-fwd.fif")
    return str(path)


@pytest.fixture(scope="module")
def truth(head):
    return simulate_response(head.forward, head.info, head.noise_cov, sfreq=125, nave=200, seed=0)


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_events_command(planted, forward_file, tmp_path):
    raw, foci, _ = planted
    raw = raw.copy()
    raw.annotations.delete(np.flatnonzero(foci != 1))  # the other focus is left unmarked
    raw.annotations.rename({"spike": "<b>"})
    raw.save(tmp_path / "a-raw.fif")
    arguments = ["events", str(tmp_path / "a-raw.fif"), forward_file, "--out", str(tmp_path)]
    assert main(arguments) == 0
    assert [row["cluster"] for row in rows_of(tmp_path / "events.csv")] == ["1"] * 8
    assert read_fit(tmp_path / "Cluster_1-sbl.h5").evokeds[0].nave == 8
    page = (tmp_path / "report.html").read_text()
    assert "gives no diagnosis" in page
    assert "<td>&lt;b&gt;</td>" in page
    assert "Movement is not shown" in page
    assert "1 to 40 Hz (--band)" in page


def test_the_movement_command(truth, forward_file, tmp_path):
    truth.evoked.copy().save(tmp_path / "a-ave.fif")
    assert (
        main(["movement", str(tmp_path / "a-ave.fif"), forward_file, "--out", str(tmp_path)]) == 0
    )
    (table,), (animation,) = tmp_path.glob("*.csv"), tmp_path.glob("*.gif")
    assert float(rows_of(table)[0]["time_ms"]) > 0
    assert animation.stem == table.stem


def test_the_topographies_command_keeps_earlier_results(head, forward_file, tmp_path, capsys):
    maps = np.column_stack([head.forward["sol"]["data"][:, 300], np.eye(64)[9]])
    mne.EvokedArray(maps, head.info).save(path := tmp_path / "maps-ave.fif")
    arguments = ["topographies", str(path), forward_file, "--out", str(tmp_path)]
    assert main(arguments) == 0
    assert [row["mark"] for row in rows_of(tmp_path / "maps-0.csv")] == ["", "one channel"]
    assert main(arguments) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_an_animation_changes_and_overwrites_nothing(head, truth, tmp_path):
    fit = fit_inverse(truth.evoked, head.forward, truth.noise_cov)
    viz.animate_fit(fit, path := tmp_path / "a.gif", tmin=-0.1, tmax=fit.sources[0].latency)
    with Image.open(path) as image:
        first = np.array(image.convert("L"))
        image.seek(1)
        assert np.any((np.array(image.convert("L")) != first)[: len(first) // 3])  # on the brain
    with pytest.raises(FileExistsError):
        viz.animate_fit(fit, path, tmin=0, tmax=0)
    with pytest.raises(ValueError, match="GIF"):
        viz.animate_fit(fit, tmp_path / "a.mp4")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize(
    ("name", "printed"),
    [("spikes", "Clusters: 15, 15"), ("moving_source", "moves"), ("ica_components", "bilateral")],
)
def test_the_examples_find_what_they_plant(name, printed, capsys):
    (script,) = (Path(__file__).parents[2] / "examples").glob(f"*_{name}.py")
    runpy.run_path(script)
    plt.close("all")
    assert printed in capsys.readouterr().out
