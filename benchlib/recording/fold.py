"""Folding: adding each batch of the stream to the recordings that its records belong to."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator

from benchlib.accounts.stacks import active
from benchlib.accounts.totals import AccountTotals, by_number
from benchlib.capture.records import (
    CALLED,
    ID,
    MAX_UNFINISHED,
    PACKED,
    Batch,
    Records,
)
from benchlib.recording import blame, first_launches
from benchlib.recording.activity import Activity
from benchlib.recording.recording import Recording
from benchlib.recording.timeline import Group
from benchlib.recording.totals import Totals
from benchlib.runtime import threads
from benchlib.runtime.faults import warn_once

new_names: dict[int, str] = {}
"""What `track` has called commands that are still to come, by id."""
listeners: list[Callable[[Recording, list[Group]], None]] = []
"""Each is told of what a batch has added to a recording."""

_unfolded: deque[Records] = deque()
"""What Ctrl-C keeps from being folded waits here for the next batch."""


def fold(batch: Batch) -> None:
    _unfolded.extend(sorted(batch.finished, key=lambda records: records.values[CALLED]))
    _follow_memory(batch.finished)
    _number_queues([*batch.finished, *batch.unfinished])
    added: defaultdict[Recording, list[Group]] = defaultdict(list)
    try:
        while _unfolded:
            for recording, group in groups_of(_unfolded.popleft()):
                for part in first_launches.set_apart(group):
                    added[recording].append(part)
                    _add(activity_of(recording), part)
    finally:
        for recording, groups in added.items():
            activity = activity_of(recording)
            activity.timeline.add(groups)
            first_launches.find_warmups(activity, groups)
            blame.remember(activity.totals, groups)
    blame.settle(batch)

    for recording, groups in added.items():
        for device in activity_of(recording).devices:
            device.trim()
        for listener in listeners[:]:
            listener(recording, groups)


def activity_of(recording: Recording) -> Activity:
    if recording.activity is None:
        recording.activity = Activity(recording.options.timeline, recording.started_ns)
    return recording.activity


def groups_of(records: Records) -> Iterator[tuple[Recording, Group]]:
    caller = records.site.caller
    if (account := by_number.get(caller.account)) is None:
        return
    if caller.thread == threads.main.ident and account.owner is account.tree.root:
        account = account.owner  # The main thread had no stack yet.
    for part in _renamed(_checked(records)):
        for owner, share in _across_resets(account, part):
            recording = owner.tree.recording
            yield recording, activity_of(recording).group(share, owner)


def add_to_totals(totals: Totals, group: Group) -> None:
    site = group.site
    if site.type:
        totals.add_commands(group)
    if site.blocking:
        totals.add_waits(group)
    elif site.kind == "build":
        totals.add_builds(group)
    elif site.kind in ("making", "release"):
        totals.add_object_calls(group)
    elif site.kind == "allocation":
        totals.accounts[group.account.owner]["allocated_bytes"] += group.records.sums.nbytes


def _add(activity: Activity, group: Group) -> None:
    site = group.site
    add_to_totals(activity.totals, group)
    activity.has_work |= site.kind not in ("making", "release")
    if site.type and site.outcome == "timed" and group.queue:
        activity.add_intervals(group, group.queue[0])
    elif site.outcome == "over_limit":
        limit = f"{MAX_UNFINISHED:,}"
        warn_once("pending", f"commands past {limit} unfinished on a queue are not timed")


def _number_queues(groups: list[Records]) -> None:
    """In the order of their first commands, whichever finishes first."""
    for records in sorted(groups, key=lambda records: records.values[CALLED]):
        site = records.site
        if site.type and site.queue and (account := by_number.get(site.caller.account)):
            activity_of(account.tree.recording).locate(site.queue)


def _checked(records: Records) -> list[Records]:
    """Set false stamps apart."""
    site = records.site
    if not site.type or site.outcome != "timed" or not records.sums.false_stamps:
        return [records]
    sound = [record.queued > 0 and 0 < record.start <= record.end for record in records]
    invalid = site._replace(outcome="invalid_stamps")
    return [records.select(sound), records.select((not good for good in sound), invalid)]


def _renamed(parts: Iterable[Records]) -> Iterator[Records]:
    for records in filter(len, parts):
        if not new_names or new_names.keys().isdisjoint(records[ID]):
            yield records
            continue
        site = records.site
        take = new_names.get if site.outcome == "pending" else new_names.pop
        rows = defaultdict(list)
        for record in records:
            rows[take(record.id, None)].append(PACKED.pack(*record))
        for name, packed in rows.items():
            renamed = site if name is None else site._replace(name=name, kernel=None)
            yield Records(renamed, packed, records.details)


def _across_resets(
    account: AccountTotals, records: Records
) -> Iterator[tuple[AccountTotals, Records]]:
    """A command stays in the recording that enqueued it, but a wait goes on in the next one."""
    yield account, records
    latest: Recording = account.tree.recording
    while latest.successor is not None:
        latest = latest.successor
    zero = latest.started_ns
    if account.tree.closed and records.site.blocking and records.sums.last_returned > zero:
        rows = [
            PACKED.pack(*r._replace(called=max(r.called, zero)))
            for r in records
            if r.returned > zero
        ]
        site = records.site._replace(kind="wait", type=None, alone=False)
        yield latest.tree.counterpart(account), Records(site, rows, records.details)


def _follow_memory(finished: list[Records]) -> None:
    changes = [
        (record.id, record.nbytes, records.site.caller.account, record.called)
        for records in finished
        if records.site.kind == "allocation"
        for record in records
    ]
    for _, nbytes, number, _ in sorted(changes, key=lambda change: (change[3], change[0])):
        Recording.live_bytes += nbytes
        if nbytes > 0 and (owner := by_number.get(number) or active.stacks):
            recording = owner.tree.recording
            recording.peak_bytes = max(recording.peak_bytes, Recording.live_bytes)


def _forget_in_child() -> None:
    _unfolded.clear()
    new_names.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
