"""The path by which programs import what `Lake.diff` returns."""

from tracemill.analysis.diff import Diff, IterationChange, Spread

__all__ = ["Diff", "IterationChange", "Spread"]
