"""Pure functions over a snapshot, live or loaded, and the values that they give.

Like `benchlib` itself, this file only gathers public names. Nothing in the package imports from it.
"""

from typing import TYPE_CHECKING

from benchlib.runtime.imports import load_on_first_use

_NAMES_BY_MODULE = {
    "analysis.advisor.ranking": "advice findings",
    "analysis.compare.spread": "Spread spreads",
    "analysis.critical_path.bounds": "Verdict verdict",
    "analysis.speedups": "what_if",
    "model.advice": "Advice Finding",
    "model.diff": "Change Diff Row",
    "peers.aparapi": "AccumulatedReport ProfileReport accumulated_reports last_report "
    "launch_reports",
    "peers.cf4ocl": "Aggregate Durations Event Instant Overlap "
    "aggregates durations events instants overlaps",
    "peers.futhark": "ProfilingEvent ProfilingReport profiling_report",
    "peers.oxicuda": "ProfileSummary profile_summary",
}

if TYPE_CHECKING:
    from benchlib.analysis.advisor.ranking import advice as advice
    from benchlib.analysis.advisor.ranking import findings as findings
    from benchlib.analysis.compare.spread import Spread as Spread
    from benchlib.analysis.compare.spread import spreads as spreads
    from benchlib.analysis.critical_path.bounds import Verdict as Verdict
    from benchlib.analysis.critical_path.bounds import verdict as verdict
    from benchlib.analysis.speedups import what_if as what_if
    from benchlib.model.advice import Advice as Advice
    from benchlib.model.advice import Finding as Finding
    from benchlib.model.diff import Change as Change
    from benchlib.model.diff import Diff as Diff
    from benchlib.model.diff import Row as Row
    from benchlib.peers.aparapi import AccumulatedReport as AccumulatedReport
    from benchlib.peers.aparapi import ProfileReport as ProfileReport
    from benchlib.peers.aparapi import accumulated_reports as accumulated_reports
    from benchlib.peers.aparapi import last_report as last_report
    from benchlib.peers.aparapi import launch_reports as launch_reports
    from benchlib.peers.cf4ocl import Aggregate as Aggregate
    from benchlib.peers.cf4ocl import Durations as Durations
    from benchlib.peers.cf4ocl import Event as Event
    from benchlib.peers.cf4ocl import Instant as Instant
    from benchlib.peers.cf4ocl import Overlap as Overlap
    from benchlib.peers.cf4ocl import aggregates as aggregates
    from benchlib.peers.cf4ocl import durations as durations
    from benchlib.peers.cf4ocl import events as events
    from benchlib.peers.cf4ocl import instants as instants
    from benchlib.peers.cf4ocl import overlaps as overlaps
    from benchlib.peers.futhark import ProfilingEvent as ProfilingEvent
    from benchlib.peers.futhark import ProfilingReport as ProfilingReport
    from benchlib.peers.futhark import profiling_report as profiling_report
    from benchlib.peers.oxicuda import ProfileSummary as ProfileSummary
    from benchlib.peers.oxicuda import profile_summary as profile_summary
else:
    __all__ = sorted(" ".join(_NAMES_BY_MODULE.values()).split())
    load_on_first_use(globals(), _NAMES_BY_MODULE)
