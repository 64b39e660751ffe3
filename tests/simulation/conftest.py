import pytest

from mne_sbl.simulation import template_head


@pytest.fixture(scope="session")
def head():
    return template_head()
