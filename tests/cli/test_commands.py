import csv
import os
import subprocess
import sys
from types import SimpleNamespace

import mne
import numpy as np
import pytest

from mne_sbl import fit_inverse, read_fit
from mne_sbl.cli import main
from mne_sbl.simulation import simulate_response, template_head

NAMES = ["Auditory/Left", "<blink>", "=1+1"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("données du sujet")
    head = template_head("eeg")
    truth = simulate_response(head.forward, head.info, head.noise_cov, nave=200, seed=0)
    evokeds = [truth.evoked.copy() for _ in range(4)]
    for evoked, name in zip(evokeds, [*NAMES, "spread"], strict=True):
        evoked.comment = name
    evokeds[2].data[:] = 0
    evokeds[3].kind = "standard_error"
    paths = SimpleNamespace(
        evoked=folder / "é a-ave.fif.gz",
        plain=folder / "a-ave.fif",
        forward=folder / "a-fwd.fif",
        cov=folder / "a-cov.fif.gz",
    )
    mne.write_evokeds(paths.evoked, evokeds)
    mne.write_evokeds(paths.plain, evokeds)
    mne.write_forward_solution(paths.forward, head.forward)
    truth.noise_cov.save(paths.cov)
    return paths


def run(*words):
    return main([str(word) for word in words])


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_help_imports_nothing_heavy():
    code = "import sys, mne_sbl.cli as c; c.build_parser().format_help(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numpy", "mne", "matplotlib"} & set(modules)


def test_solve_does_every_condition(files, tmp_path, capsys):
    out = tmp_path / "mes résultats"
    assert run("solve", files.evoked, files.forward, "--cov", files.cov, "--out", out) == 0
    printed = capsys.readouterr()
    assert all(f"== {name} ==" in printed.out for name in NAMES)
    assert printed.err == "mne-sbl: warning: No source: the data are all zero.\n"
    assert {p.name for p in out.glob("*.png")} == {
        f"{stem}-brain.png" for stem in ("Auditory_Left", "blink", "1_1")
    }
    page = (out / "report.html").read_text(encoding="utf-8")
    assert "&lt;blink&gt;" in page
    assert "<blink>" not in page

    evoked, forward = mne.read_evokeds(files.evoked, 0), mne.read_forward_solution(files.forward)
    fit = fit_inverse(evoked, forward, mne.read_cov(files.cov))
    positions = [source.position for source in fit.sources]
    stc = mne.read_source_estimate(out / "Auditory_Left")
    np.testing.assert_allclose(stc.data, fit.to_stc().data, rtol=1e-5)
    np.testing.assert_array_equal(read_fit(out / "blink-sbl.h5").kernel, fit.kernel)
    dipoles = mne.read_dipole(out / "Auditory_Left.dip")
    np.testing.assert_allclose(dipoles.pos, positions, atol=1e-5)
    moments = [s.orientation * s.time_course[fit.times == s.latency] for s in fit.sources]
    np.testing.assert_allclose(dipoles.ori * dipoles.amplitude[:, None], moments, atol=1e-11)
    rows = [row for row in table(out / "sources.csv") if row["condition"] == NAMES[0]]
    np.testing.assert_allclose(
        [[float(r[f"{a}_mm"]) / 1e3 for a in "xyz"] for r in rows], positions
    )


def test_options_reach_the_fit_and_nothing_is_overwritten_unasked(files, tmp_path, capsys):
    (tmp_path / "report.html").write_text("mine")
    words = ["solve", files.evoked, files.forward, "--out", tmp_path, "--condition", "1"]
    words += ["--hyperprior", "lasso", "--loose", "0", "--tmin", "0.05", "--tmax", "0.2"]
    assert run(*words) == 1
    assert "--overwrite" in capsys.readouterr().err
    assert contents(tmp_path) == {"report.html": b"mine"}
    assert run(*words, "--overwrite") == 0
    fit = read_fit(tmp_path / "blink-sbl.h5")
    assert (fit.settings["hyperprior"], fit.is_fixed) == ("lasso", True)
    np.testing.assert_allclose(fit.window, (0.05, 0.2), atol=0.003)


def test_compare(files, tmp_path):
    words = ["compare", files.evoked, files.forward, "--out", tmp_path, "--n-points", "4"]
    assert run(*words, "--cov", files.cov, "--condition", NAMES[0], "--condition", "=1+1") == 0
    points = table(tmp_path / "path.csv")
    assert [row["condition"] for row in points] == [NAMES[0]] * 4 + ["'=1+1"] * 4
    lasso = mne.read_source_estimate(tmp_path / "Auditory_Left.lasso")
    assert lasso.data.any(axis=1).sum() == int(points[3]["n_sources"]) > 0
    assert table(tmp_path / "comparison.csv")[2]["method"] == "Default"
    assert (tmp_path / "Auditory_Left-path.png").read_bytes().startswith(b"\x89PNG")
    assert "Noise checks" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_demo(tmp_path, capsys):
    assert run("demo", "--out", tmp_path) == 0
    printed = capsys.readouterr().out
    assert "SIMULATED" in printed
    errors = [float(line.split()[-2]) for line in printed.splitlines() if " #" in line[10:]]
    assert len(errors) == 3
    assert max(errors) < 12
    assert {"report.html", "simulated-brain.png"} <= set(contents(tmp_path))


@pytest.mark.parametrize("role", ["evoked", "plain", "forward", "cov"])
@pytest.mark.parametrize("kept", [0, 0.3, 0.7, 0.99])
def test_a_truncated_file_is_refused(files, tmp_path, capsys, role, kept):
    whole = getattr(files, role)
    cut = tmp_path / whole.name
    cut.write_bytes(whole.read_bytes()[: int(kept * whole.stat().st_size)])
    given = vars(files) | {"evoked" if role == "plain" else role: cut}
    words = [given["evoked"], given["forward"], "--cov", given["cov"], "--out", tmp_path / "out"]
    assert run("solve", *words) == 1
    error = capsys.readouterr().err
    assert str(cut) in error
    assert "truncated" in error
    assert not (tmp_path / "out").exists()


def test_mistakes_get_one_clear_message(files, tmp_path, capsys):
    for words, message in [
        ([files.forward, files.evoked], "order of the arguments"),
        ([files.evoked, files.cov], "cannot read a forward model"),
        ([files.evoked, tmp_path / "none.fif"], "there is no file"),
        ([files.evoked, files.forward, "--condition", "left"], "0: 'Auditory/Left'"),
        ([files.evoked, files.forward, "--tmin", "70"], "in seconds"),
        ([files.evoked, files.forward, "--subjects-dir", tmp_path], "does not exist"),
    ]:
        assert run("solve", *words, "--out", tmp_path) == 1
        (line,) = capsys.readouterr().err.splitlines()
        assert message in line
    assert not contents(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="limits the size of files")
def test_running_out_of_space_loses_nothing(files, tmp_path):
    before = {"report.html": b"earlier", "blink-lh.stc": b"earlier", "notes.txt": b"mine"}
    for name, text in before.items():
        (tmp_path / name).write_bytes(text)
    code = (
        "import resource, sys, mne_sbl.cli as cli, mne_sbl.cli.results;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)); sys.exit(cli.main())"
    )
    words = ["solve", files.evoked, files.forward, "--condition", "1", "--overwrite"]
    command = [sys.executable, "-c", code, *words, "--out", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr
    assert "do not fit on the disk" in done.stderr
    assert "Traceback" not in done.stderr
    assert contents(tmp_path) == before


def test_a_folder_that_cannot_be_written(files, tmp_path, capsys):
    (tmp_path / "file").write_text("mine")
    tmp_path.chmod(0o555)
    # Permissions do not stop the superuser, but a file in the folder's place does.
    out = tmp_path / "file" if os.access(tmp_path, os.W_OK) else tmp_path
    assert run("solve", files.evoked, files.forward, "--out", out) == 1
    assert "Cannot write in" in capsys.readouterr().err
    assert contents(tmp_path) == {"file": b"mine"}


def test_a_real_recording(recordings, tmp_path):
    ctf = recordings / "ctf"
    words = [ctf / "finger-ave.fif", ctf / "volume-fwd.fif", "--cov", ctf / "noise-cov.fif"]
    assert run("solve", *words, "--out", tmp_path) == 0
    strongest = table(tmp_path / "sources.csv")[0]
    assert strongest["condition"] == "average"
    assert float(strongest["x_mm"]) < -20
    assert mne.read_source_estimate(tmp_path / "plusminus-vl.stc").data.shape[0] == 3695
