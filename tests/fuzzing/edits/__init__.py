"""Follows a sentence of advice to the letter, at the lines that it names."""

from tests.fuzzing.edits import launches, objects, round_trips, uploads, waits  # noqa: F401
from tests.fuzzing.edits.piece import FalseClaim, Piece, follow

__all__ = ["FalseClaim", "Piece", "follow"]
