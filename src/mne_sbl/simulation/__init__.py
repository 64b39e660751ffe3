"""A template head and simulated responses, built from installed packages with no download."""

from .head import Head, template_head
from .response import Simulation, simulate_response

__all__ = ["Head", "Simulation", "simulate_response", "template_head"]
