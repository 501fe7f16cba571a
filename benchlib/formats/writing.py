"""`write`: a snapshot to a file in any format, whole or not at all."""

from __future__ import annotations

import errno
import gzip
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from typing import Any, BinaryIO, NamedTuple

from benchlib.model.errors import BenchlibError
from benchlib.model.redaction import without_data, without_source
from benchlib.model.snapshot import Snapshot
from benchlib.runtime.background import no_collection
from benchlib.runtime.portable import when_not_in_use, writing_to_pipe
from benchlib.runtime.scratch import prefix

Path = str | os.PathLike[str]


class Format(NamedTuple):
    module: str
    function: str
    extensions: tuple[str, ...]
    needs_timeline: bool = False
    options: tuple[str, ...] = ()


_CF4OCL_OPTIONS = ("separator", "newline", "queue_delimiter", "name_delimiter", "zero_start")

FORMATS = {
    "html": Format("render.html", "page", (".html", ".htm")),
    "svg": Format("render.gantt", "gantt", (".svg",), needs_timeline=True),
    "chrome": Format("formats.chrome", "dumps", (".trace.json",), needs_timeline=True),
    "folded": Format("formats.folded", "dumps", (".folded",), options=("time", "view")),
    "csv": Format("formats.csv", "dumps", (".csv",), options=("view",)),
    "futhark": Format("peers.futhark_files", "dumps", (".futhark.json",), needs_timeline=True),
    "cf4ocl": Format(
        "peers.cf4ocl_files", "dumps", (".tsv",), needs_timeline=True, options=_CF4OCL_OPTIONS
    ),
    "json": Format("formats.saved", "dumps", (".json",)),  # Last, as other extensions end in it.
}


def write(snapshot: Snapshot, path: Path, format: str | None = None, **options: Any) -> None:
    """Write in `format`, else in the one that the extension names, else as a saved run."""
    write_text(path, dumps(snapshot, format or format_of(path) or "json", **options))


def format_of(path: Path) -> str | None:
    name = os.fspath(path).lower().removesuffix(".gz")
    return next((key for key, format in FORMATS.items() if name.endswith(format.extensions)), None)


def dumps(snapshot: Snapshot, format: str, source: bool = True, **options: Any) -> str:
    check_format(snapshot, format)
    if unknown := options.keys() - FORMATS[format].options:
        raise TypeError(f"the {format} format has no option {min(unknown)!r}")
    module, function, *_ = FORMATS[format]
    render = getattr(import_module(f"benchlib.{module}"), function)
    with no_collection():
        if format == "html":  # It needs the lines' text to say what the terminal says.
            options["source"] = source
        else:
            snapshot = without_data(snapshot) if source else without_source(snapshot)
        text: str = render([snapshot] if format == "chrome" else snapshot, **options)
    return text


def check_format(snapshot: Snapshot, format: str) -> None:
    if not isinstance(snapshot, Snapshot):
        raise TypeError(f"only a snapshot can be saved, not a {type(snapshot).__name__}")
    if format not in FORMATS:
        raise BenchlibError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    if FORMATS[format].needs_timeline and format != "chrome" and len(snapshot.processes) > 1:
        raise BenchlibError(
            f"the {format} format shows single commands of one process, and this is a merged run. "
            "A page or a trace shows several."
        )


def encode(text: str) -> bytes:
    return text.encode("utf-8", "backslashreplace")


def write_text(path: Path, text: str) -> None:
    """Writes the text whole or not at all, and gzipped if the name ends in .gz."""
    data = encode(text)
    if os.fspath(path).lower().endswith(".gz"):
        data = gzip.compress(data, compresslevel=3, mtime=0)
    write_atomically(path, data)


def check_writable(path: Path, inputs: Iterable[Path | int] = ()) -> None:
    """Raise the `OSError` that writing would, as far as that shows beforehand. Changes nothing.

    It also refuses to replace a source file or an input, which is what a forgotten name leads to.
    """
    if os.path.isfile(path) and descriptor_of(path) is None:
        if os.fspath(path).endswith((".py", ".cl")):
            raise BenchlibError(f"{path}: is source code, which would be lost")
        if any(os.path.exists(other) and os.path.samefile(path, other) for other in inputs):
            raise BenchlibError(f"{path}: is also an input, which would be lost")
    with _blamed_on(path):
        if (descriptor := descriptor_of(path)) is not None:
            os.fstat(descriptor)
        elif _replaceable(path):
            with _scratch_beside(os.path.realpath(path)):
                pass


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file in one step, or leave it as it was. Pipes and devices are written to."""
    with _blamed_on(path):
        if (descriptor := descriptor_of(path)) is not None:
            if sys.stdout and not sys.stdout.closed:
                sys.stdout.flush()
            with writing_to_pipe(), open(descriptor, "wb", closefd=False) as stream:
                stream.write(data)
        elif _replaceable(path):
            _replace(os.path.realpath(path), data)
        else:
            with open(path, "wb") as stream:
                stream.write(data)


def _replace(target: str, data: bytes) -> None:
    with _scratch_beside(target) as scratch:
        # There may be no old file, and not every file system has modes.
        with suppress(OSError):
            os.chmod(scratch.name, stat.S_IMODE(os.stat(target).st_mode))
        scratch.write(data)
        scratch.flush()
        os.fsync(scratch.fileno())
        scratch.close()
        when_not_in_use(lambda: os.replace(scratch.name, target))


def descriptor_of(path: Path) -> int | None:
    """The open file that a name such as /dev/stdout means. Opening it again would truncate it."""
    name = os.path.splitdrive(os.path.abspath(path))[1].replace(os.sep, "/")
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/([0-9]{1,9})", name):
        return int(numbered[1])
    return {"/dev/stdout": 1, "/dev/stderr": 2}.get(name)


def _replaceable(path: Path) -> bool:
    """Whether this is, or will be, a regular file. Raises if it may not be written at all."""
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        if not os.path.basename(path):
            raise
        return True
    if stat.S_ISDIR(mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    return stat.S_ISREG(mode)


@contextmanager
def _scratch_beside(target: str) -> Iterator[BinaryIO]:
    # Not from `tempfile`, whose files are private to their owner whatever the umask.
    name = os.path.join(os.path.dirname(target), f".{prefix()}{os.urandom(8).hex()}.tmp")
    try:
        with open(name, "xb") as scratch:
            yield scratch
    finally:
        with suppress(OSError):
            os.unlink(name)


@contextmanager
def _blamed_on(path: Path) -> Iterator[None]:
    """Errors name the file that the user asked for, not the scratch file or none."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
