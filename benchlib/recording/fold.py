"""Folding: adding each batch of the stream to the recordings that its records belong to."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from weakref import WeakKeyDictionary

from benchlib.accounts.stacks import active
from benchlib.accounts.totals import AccountTotals, by_number
from benchlib.intercept.records import CALLED, ID, MAX_UNFINISHED, PACKED, Batch, Records
from benchlib.model.sums import grouped
from benchlib.recording import blame, first_launches
from benchlib.recording.activity import Activity
from benchlib.recording.recording import Recording
from benchlib.recording.window import Group
from benchlib.runtime import threads
from benchlib.runtime.faults import warn_once

new_names: dict[int, str] = {}
"""What `track` has called commands that are still to come, by id."""
listeners: list[Callable[[Recording, list[Group]], None]] = []
"""Each is told of what a batch has added to a recording."""

_unfolded: deque[Records] = deque()
"""What Ctrl-C keeps from being folded waits here for the next batch."""
_active: WeakKeyDictionary[Activity, None] = WeakKeyDictionary()
"""The activities whose latest commands a wait, of any recording, may yet be blamed on."""
_undisturbed: WeakKeyDictionary[Activity, int] = WeakKeyDictionary()
"""When each had its first command, if no other recording has had one since."""


def fold(batch: Batch) -> None:
    _unfolded.extend(sorted(batch.finished, key=lambda records: records.values[CALLED]))
    _follow_memory(batch.finished)
    _number_queues([*batch.finished, *batch.unfinished])
    _note_who_had_commands(grouped((r for r in batch.finished if r.site.type), _whose))
    added: defaultdict[Recording, list[Group]] = defaultdict(list)
    try:
        while _unfolded:
            for recording, group in groups_of(_unfolded.popleft()):
                for part in first_launches.split_off_first(group):
                    added[recording].append(part)
                    _add(activity_of(recording), part)
    finally:
        for recording, groups in added.items():
            activity = activity_of(recording)
            _active[activity] = None
            activity.window.add(groups)
            first_launches.find_warmups(activity, groups)
            blame.expect(activity.totals, groups)
    activities = list(_active)
    unblamed = blame.settle([activity.window for activity in activities], batch.taken_ns)

    busy_since = oldest_call([*batch.unfinished, *unblamed], batch.taken_ns)
    for activity in activities:
        activity.advance(busy_since)
        if activity.window.commands.start_since(busy_since) == len(activity.window.commands.chunks):
            del _active[activity]
    for recording, groups in added.items():
        for listener in listeners[:]:
            listener(recording, groups)


def oldest_call(unfinished: list[Records], default: int) -> int:
    """When the first of the commands and waits among these was called."""
    calls = (each.sums.first_called for each in unfinished if each.site.type or each.site.blocking)
    return min(default, min(calls, default=default))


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
    take = new_names.get if records.site.outcome == "pending" else new_names.pop
    for part in _split_off_invalid(records):
        for owner, share in _across_resets(account, part):
            recording = owner.tree.recording
            activity = activity_of(recording)
            group = activity.group(share, owner)
            names = [take(id, None) for id in share[ID]] if new_names else None
            for each in activity.renamed(group, names) if names else [group]:
                yield recording, each


def _add(activity: Activity, group: Group) -> None:
    activity.totals.add(group)
    activity.has_work |= group.site.kind not in ("making", "release")
    if group.site.outcome == "over_limit":
        limit = f"{MAX_UNFINISHED:,}"
        warn_once("pending", f"commands past {limit} unfinished on a queue are not timed")


def _note_who_had_commands(commands: dict[Activity | None, list[Records]]) -> None:
    """A recording's advice must not take another's commands for absent, even if that is gone."""
    for activity, own in commands.items():
        if activity and activity.elsewhere_ns is None and activity not in _undisturbed:
            _undisturbed[activity] = min(records.sums.first_called for records in own)
    for activity, since_ns in list(_undisturbed.items()):
        others = (r.sums for whose, own in commands.items() if whose is not activity for r in own)
        if moments := [max(s.first_called, since_ns) for s in others if s.last_called > since_ns]:
            activity.elsewhere_ns = min(moments)
            del _undisturbed[activity]


def _number_queues(groups: list[Records]) -> None:
    """Number new queues in the order of their first commands, whichever finishes first."""
    for records in sorted(groups, key=lambda records: records.values[CALLED]):
        if records.site.type and records.site.queue and (activity := _whose(records)):
            activity.devices.locate(records.site.queue)


def _whose(records: Records) -> Activity | None:
    account = by_number.get(records.site.caller.account)
    return activity_of(account.tree.recording) if account else None


def _split_off_invalid(records: Records) -> list[Records]:
    """The records, with those whose stamps cannot be true split off."""
    site = records.site
    if not site.type or site.outcome != "timed" or not records.sums.false_stamps:
        return [records]
    parts = dict(records.split_by([r.queued > 0 and 0 < r.start <= r.end for r in records]))
    # A pool migrates each new buffer. With nothing to move, that only orders, as a marker does.
    is_sync = site.name == "migrate"
    parts[False].site = site._replace(outcome="sync" if is_sync else "invalid_stamps")
    return list(parts.values())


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
        (record.called, record.id, record.nbytes, records.site.caller.account)
        for records in finished
        if records.site.kind == "allocation"
        for record in records
    ]
    for _, _, nbytes, number in sorted(changes):
        Recording.live_bytes += nbytes
        if nbytes > 0 and (owner := by_number.get(number) or active.stacks):
            recording = owner.tree.recording
            recording.peak_bytes = max(recording.peak_bytes, Recording.live_bytes)


def _forget_in_child() -> None:
    _unfolded.clear()
    _active.clear()
    new_names.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_in_child)
