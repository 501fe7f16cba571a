"""Made-up records, fed to the stream as a source would."""

from benchlib.accounts.stacks import current_number
from benchlib.intercept import stream, writer
from benchlib.intercept.records import Caller, DeviceLabel, QueueLabel, Record, Site
from benchlib.recording import wiring
from benchlib.runtime import threads
from benchlib.runtime.provenance import Frame

POCL = "Portable Computing Language"


def queue(platform="a platform", in_order=True):
    return QueueLabel(DeviceLabel(1, "a device", platform, "1.0", 4), True, in_order)


def caller(line=1, functions=("<module>",)):
    wiring.attach()
    frames = tuple(Frame("/home/solver.py", name, 1, line) for name in functions)
    return Caller(current_number(), threads.main.ident, "main", frames)


def launch(on, stamps, name="k", *, called=None, after=(), who=None, **more):
    """The host's clock is the device's, unless `called` says otherwise."""
    called = stamps[0] if called is None else called
    site = Site(who or caller(), "kernel", name, "NDRANGE_KERNEL", queue=on, **more)
    record = Record(writer.new_id(), called, called + 1, -1, 0, *stamps)
    writer.write(site, record, after)
    return record.id


def migrate(on, stamps, called):
    site = Site(caller(), "memory", "migrate", "MIGRATE_MEM_OBJECTS", queue=on)
    writer.write(site, Record(writer.new_id(), called, called + 1, -1, 0, *stamps))


def wait(start, end, on=None, who=None):
    site = Site(who or caller(), "wait", "finish", queue=on, blocking=True)
    writer.write(site, Record(writer.new_id(), start, end))


collect = stream.collect
