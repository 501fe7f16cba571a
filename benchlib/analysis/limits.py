"""How near transfers and declared work come to what the device was measured to do."""

from __future__ import annotations

from collections import Counter
from typing import Literal, NamedTuple

import attrs

from benchlib.model import paths
from benchlib.model.account import Account, Operation
from benchlib.model.device import Device, Peaks
from benchlib.model.kinds import DEVICE_COPY, DOWNLOAD, UPLOAD, USE_HOST_PTR
from benchlib.model.snapshot import Snapshot

FASTEST_LINK = 1e12
"""In bytes a second. No copy between a host and a device is faster."""


class Use(NamedTuple):
    share: float
    bound_by: Literal["memory", "arithmetic"]


def sole_device(snapshot: Snapshot) -> Device | None:
    """The device that ran all commands, or one of several alike. Totals name no device."""
    used = [device for device in snapshot.devices if device.sum_ns]
    alike = len({(device.name, device.compute_units, device.peaks) for device in used}) == 1
    return used[0] if alike else None


def best_rate(operation: Operation, peaks: Peaks) -> float | None:
    return {
        UPLOAD: max(peaks.pinned_upload_bytes, peaks.pageable_upload_bytes),
        DOWNLOAD: max(peaks.pinned_download_bytes, peaks.pageable_download_bytes),
        DEVICE_COPY: peaks.memory_bytes / 2,  # Each byte is read and written.
        "fill": peaks.memory_bytes,
    }.get(operation.name)


def transfers_in_place(snapshot: Snapshot) -> set[tuple[str, str]]:
    """The accounts and names of the transfers for which the driver may have copied nothing.

    Where the timeline does not show that their buffer is host memory, their rate can.
    """
    timeline, ways = snapshot.timeline, (UPLOAD, DOWNLOAD)
    shared = {call.number for call in timeline.objects if call.flags & USE_HOST_PTR}
    transfers = (c for c in timeline.commands if c.name in ways) if shared else ()
    return {(c.account, c.name) for c in transfers if not shared.isdisjoint(c.buffers)} | {
        (account.path, op.name)
        for account in snapshot.accounts
        for op in account.operations
        if op.name in ways and (op.bytes_per_second or 0) > FASTEST_LINK
    }


def work_use(account: Account, peaks: Peaks) -> Use | None:
    """The roofline: the work takes at least as long as its bytes, and as its operations."""
    if not (account.device_total_ns and (account.flops or account.nbytes)):
        return None
    memory_s, arithmetic_s = account.nbytes / peaks.memory_bytes, account.flops / peaks.single_flops
    share = max(memory_s, arithmetic_s) * 1e9 / account.device_total_ns
    return Use(share, "memory" if memory_s >= arithmetic_s else "arithmetic")


def with_work_below(snapshot: Snapshot) -> list[Account]:
    """The accounts, each with the declared work of its subtree, to match its times."""
    flops, nbytes = Counter[str](), Counter[str]()
    for account in snapshot.accounts:
        for path in paths.lineage(account.path) if account.flops or account.nbytes else ():
            flops[path] += account.flops
            nbytes[path] += account.nbytes
    return [
        attrs.evolve(account, flops=flops[account.path], nbytes=nbytes[account.path])
        if account.path and (account.flops or account.nbytes)
        else account
        for account in snapshot.accounts
    ]
