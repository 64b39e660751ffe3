"""The solver runs on one BLAS thread, and gives the caller's threads back."""

from dense_reference import problem

from mne_sbl import Flat, gamma_map
from mne_sbl.core.threads import _controller


def test_threads_are_limited_during_a_solve_and_restored_after():
    libraries = _controller().select(user_api="blas")
    during = []

    class Watcher(Flat):
        def curvature(self, gamma):
            during.extend(library["num_threads"] for library in libraries.info())
            return super().curvature(gamma)

    with libraries.limit(limits=2):
        before = libraries.info()
        gamma_map(*problem(), hyperprior=Watcher())
        assert libraries.info() == before
    assert set(during) <= {1}
    assert during or not before
