"""Figures and reports. Only :func:`plot_interactive` needs a display or OpenGL.

The other ``plot_`` functions return a matplotlib figure, which they show unless ``show`` is False
or they draw in your ``axes``.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
