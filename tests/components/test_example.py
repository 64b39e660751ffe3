import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from planted import near

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
def test_the_example_prints_regions_that_hold_the_truth(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("MNE_DATASETS_SAMPLE_PATH", str(tmp_path))
    monkeypatch.syspath_prepend(EXAMPLES)
    names = runpy.run_path(EXAMPLES / "07_patches_and_error_bars.py")
    plt.close("all")
    assert "95% region" in capsys.readouterr().out
    for place in names["truth"].positions:
        assert any(near(names["forward"], place) in s.region() for s in names["fit"].sources)
