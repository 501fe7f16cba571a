"""Pure functions over a snapshot, live or loaded, and the values that they give."""

from benchlib.analysis.findings import Finding, findings
from benchlib.analysis.futhark import ProfilingEvent, ProfilingReport, profiling_report
from benchlib.analysis.launches import (
    AccumulatedReport,
    ProfileReport,
    accumulated_reports,
    last_report,
    launch_reports,
)
from benchlib.analysis.queues import (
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
from benchlib.analysis.spread import Spread, spreads
from benchlib.analysis.summary import ProfileSummary, profile_summary
from benchlib.model.diff import Change, Diff, Row

__all__ = [
    "AccumulatedReport",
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
    "accumulated_reports",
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
]
