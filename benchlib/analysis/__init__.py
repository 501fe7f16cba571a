"""Pure functions over a snapshot, live or loaded, and the values that they give.

Like `benchlib` itself, this file only gathers public names. Nothing in the package imports from it.
"""

from typing import TYPE_CHECKING

from benchlib.runtime.imports import load_on_first_use

__all__ = [
    "AccumulatedReport",
    "Advice",
    "Aggregate",
    "Change",
    "Diff",
    "Durations",
    "Event",
    "Finding",
    "Instant",
    "Overlap",
    "ProfileReport",
    "ProfileSummary",
    "ProfilingEvent",
    "ProfilingReport",
    "Row",
    "Spread",
    "Verdict",
    "accumulated_reports",
    "advice",
    "aggregates",
    "durations",
    "events",
    "findings",
    "instants",
    "last_report",
    "launch_reports",
    "overlaps",
    "profile_summary",
    "profiling_report",
    "spreads",
    "verdict",
    "what_if",
]

if TYPE_CHECKING:
    from benchlib.analysis.advisor.ranking import advice, findings
    from benchlib.analysis.compare.spread import Spread, spreads
    from benchlib.analysis.critical_path.bounds import Verdict, verdict
    from benchlib.analysis.speedups import what_if
    from benchlib.model.advice import Advice, Finding
    from benchlib.model.diff import Change, Diff, Row
    from benchlib.peers.aparapi import (
        AccumulatedReport,
        ProfileReport,
        accumulated_reports,
        last_report,
        launch_reports,
    )
    from benchlib.peers.cf4ocl import (
        Aggregate,
        Durations,
        Event,
        Instant,
        Overlap,
        aggregates,
        durations,
        events,
        instants,
        overlaps,
    )
    from benchlib.peers.futhark import ProfilingEvent, ProfilingReport, profiling_report
    from benchlib.peers.oxicuda import ProfileSummary, profile_summary
else:
    load_on_first_use(
        globals(),
        {
            "analysis.advisor.ranking": "advice findings",
            "model.advice": "Advice Finding",
            "peers.futhark": "ProfilingEvent ProfilingReport profiling_report",
            "peers.aparapi": "AccumulatedReport ProfileReport accumulated_reports "
            "last_report launch_reports",
            "peers.cf4ocl": "Aggregate Durations Event Instant Overlap "
            "aggregates durations events instants overlaps",
            "analysis.critical_path.bounds": "Verdict verdict",
            "analysis.speedups": "what_if",
            "analysis.compare.spread": "Spread spreads",
            "peers.oxicuda": "ProfileSummary profile_summary",
            "model.diff": "Change Diff Row",
        },
    )
