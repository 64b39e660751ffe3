"""Get and load the public recordings that the examples use. Run ``python -m data_fetch``."""

from .catalogue import DATASETS, fetch, find
from .loaders import Recording, load_phantom, load_sample, load_somato

__all__ = ["DATASETS", "Recording", "fetch", "find", "load_phantom", "load_sample", "load_somato"]
