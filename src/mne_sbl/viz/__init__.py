"""Figures and reports. Only :func:`plot_interactive` needs a display or OpenGL."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
