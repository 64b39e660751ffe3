from html.parser import HTMLParser

import matplotlib.pyplot as plt
import numpy as np
import pytest

from mne_sbl import fit_inverse, viz
from mne_sbl.simulation import simulate_response


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.loads, self.text = [], [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.loads += [v for k, v in attrs if k == "src" or (tag, k) == ("link", "href")]

    def handle_data(self, data):
        self.text += data if self.lasttag not in ("script", "style") else ""


def test_the_report_is_self_contained_and_names_stay_text(planted, empty, tmp_path):
    case, name = planted(), '<blink a="1">Left/Right & more'
    evoked = case.truth.evoked.copy()
    evoked.comment = name
    fit = fit_inverse([evoked, evoked], case.head.forward, case.truth.noise_cov)
    report = viz.make_report([fit, empty], title=name)
    report.save(tmp_path / "report.html", open_browser=False)
    page = Page(tmp_path / "report.html")
    assert page.tags.count("img") >= 10
    assert all(source.startswith("data:") for source in page.loads)
    assert "blink" not in page.tags
    for part in (name, "95% within", "Noise checks", "hyperprior", "No source found"):
        assert part in page.text
    assert not plt.get_fignums()


def test_epochs_are_reported_by_their_rms_amplitude(planted):
    case = planted()
    models = case.head.forward, case.head.info, case.head.noise_cov
    truth = simulate_response(*models, n_sources=1, amplitudes=1e-6, nave=10, seed=0)
    fit = fit_inverse(truth.to_epochs(), case.head.forward, truth.noise_cov)
    page = "".join(viz.make_report(fit).html)
    assert "Noise checks" not in page
    assert "rms nAm" in page


def test_the_fit_and_the_residual_add_up_to_the_data(planted):
    case = planted()
    axes = viz.plot_residual(case.fit).axes
    data, fitted, residual = (
        np.array(ax.collections[0].get_segments())[..., 1] for ax in axes[::2]
    )
    signal = 1e6 * (case.truth.signal - case.truth.signal.mean(axis=0))
    np.testing.assert_allclose(fitted + residual, data, atol=1e-9)
    assert np.linalg.norm(fitted - signal) < 0.2 * np.linalg.norm(signal)
    assert "µV" in axes[0].get_ylabel()
    assert all(ax.images for ax in axes[1::2])


@pytest.mark.parametrize(("nave", "power"), [(300, 1.0), (75, 0.25)])
def test_the_noise_check_shows_a_misstated_noise_level(planted, nave, power):
    case = planted()
    fit = fit_inverse(
        case.truth.evoked, case.head.forward, case.truth.noise_cov, hyperprior="lasso", nave=nave
    )
    times, data = viz.plot_noise(fit).axes[0].lines[0].get_data()
    assert data[times < 0].mean() == pytest.approx(power, rel=0.25)
