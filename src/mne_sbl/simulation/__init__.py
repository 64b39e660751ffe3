"""A template head and simulated responses, built from installed packages with no download."""

from .response import Simulation, simulate_response
from .simulated_head import Head, template_head

__all__ = ["Head", "Simulation", "simulate_response", "template_head"]
