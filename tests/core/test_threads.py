"""The solver runs on one BLAS thread, and gives the caller's threads back."""

from concurrent.futures import ThreadPoolExecutor

from dense_reference import problem
from threadpoolctl import ThreadpoolController

from mne_sbl import Flat, gamma_map


def test_threads_are_limited_during_concurrent_solves_and_restored_after():
    libraries = ThreadpoolController().select(user_api="blas")
    during = []

    class Watcher(Flat):
        def curvature(self, gamma):
            during.append([library["num_threads"] for library in libraries.info()])
            return super().curvature(gamma)

    with libraries.limit(limits=2), ThreadPoolExecutor(3) as pool:
        before = libraries.info()
        list(pool.map(lambda seed: gamma_map(*problem(seed), hyperprior=Watcher()), range(9)))
        assert libraries.info() == before
    assert during
    assert all(count == 1 for counts in during for count in counts)
