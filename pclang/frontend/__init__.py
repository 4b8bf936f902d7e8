"""From a syntax tree to a checked circuit. The way back to text is in `printing/`."""

from pclang.frontend.program import Program, analyze, loads

__all__ = ["Program", "analyze", "loads"]
