"""Figures with their units. An unknown figure is a question mark, never a zero."""

from __future__ import annotations

UNKNOWN = "?"


def duration(ns: float | None) -> str:
    if ns is None:
        return UNKNOWN
    size = abs(ns)
    if size < 999.5:
        return f"{ns:.0f} ns"
    if size < 999_950:
        return f"{ns / 1e3:.1f} µs"
    if size < 999_950_000:
        return f"{ns / 1e6:.1f} ms"
    if size < 999.995e9:
        return f"{ns / 1e9:.2f} s"
    return f"{ns / 60e9:.1f} min" if size < 6000e9 else f"{ns / 3600e9:.1f} h"


def scaled(value: float | None, unit: str) -> str:
    """With a decimal prefix: `scaled(16.3e9, "B/s")` is "16.3 GB/s"."""
    if value is None:
        return UNKNOWN
    if abs(value) < 999.5:
        return f"{value:.0f} {unit}"
    for prefix in "kMGTP":  # noqa: B007
        value /= 1000
        if abs(value) < 999.95:
            break
    return f"{value:.1f} {prefix}{unit}"


def share(part: float | None, whole: float | None) -> str:
    if part is None or not whole:
        return UNKNOWN
    percent = 100 * part / whole
    return "<1%" if 0 < percent < 0.5 else f"{percent:.0f}%"


def count(number: int, noun: str) -> str:
    """`count(1200, "launch")` is "1,200 launches"."""
    ending = "" if number == 1 else "es" if noun.endswith(("ch", "s")) else "s"
    return f"{number:,} {noun}{ending}"


def times(ratio: float) -> str:
    return f"{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f} times"
