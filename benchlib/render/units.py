"""Figures with their units."""

from benchlib.model.units import UNKNOWN, count, duration, scaled, share

__all__ = ["UNKNOWN", "count", "duration", "scaled", "share"]
