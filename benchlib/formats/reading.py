"""`load`: any file that benchlib reads, told apart by its content."""

from __future__ import annotations

import gzip
import os
import re
import zlib

from benchlib.formats import saved, stale
from benchlib.model.errors import FormatError
from benchlib.model.snapshot import Snapshot
from benchlib.peers import cf4ocl_files, futhark_files, untrusted
from benchlib.runtime.background import no_collection
from benchlib.runtime.portable import when_not_in_use

_GZIP = b"\x1f"
"""Its first byte, which is all that a pipe is sure to show."""
_CHUNK = 1 << 16

_JSON = re.compile(r"""\s*(\{\s*(["'}/]|\Z)|\[\s*([\[\]{"]|\Z|[-\d.]+\s*,))""")
"""More than a first bracket, since a cf4ocl file starts with a queue's name, such as "[0] gpu"."""
_SAVED_RUN = re.compile(r'\{\s*"format"\s*:\s*"benchlib"')
_OBJECT_ON_A_NEW_LINE = re.compile(r'(?<=[\r\n])\{\s*"[^"\n]*"\s*:')


def load(path: str | os.PathLike[str]) -> Snapshot:
    """Read a saved run, a cf4ocl export, a Futhark report or the output of `futhark bench --json`.

    Any of them may be gzipped. A file that cannot be opened raises `OSError`; one that is damaged,
    ambiguous or foreign raises a `ValueError` whose message names the file and the cause.
    """
    return read_file(path, timeline=True)


def read_file(path: str | os.PathLike[str], timeline: bool) -> Snapshot:
    stale.warn_if_marked(os.fspath(path))
    with untrusted.reading(os.fspath(path)), no_collection():
        return loads(untrusted.decode(_content(os.fspath(path))), timeline)


def loads(text: str, timeline: bool = True) -> Snapshot:
    if not text or text.isspace():
        raise FormatError("the file is empty")
    _refuse_text_before(_SAVED_RUN, "the saved run", text)
    if not _JSON.match(text):
        _refuse_text_before(_OBJECT_ON_A_NEW_LINE, "the JSON", text)
        snapshot = cf4ocl_files.read(text)
    elif isinstance(document := untrusted.parse_json(text), dict):
        snapshot = (
            saved.read(document, timeline)
            if saved.recognises(document)
            else futhark_files.read(document)
        )
    else:
        snapshot = None
    if snapshot is None:
        raise FormatError("not a saved run, a cf4ocl export or a Futhark report")
    return snapshot


def _refuse_text_before(opening: re.Pattern[str], what: str, text: str) -> None:
    """Raises if other text precedes the opening, as when a program printed to the same file."""
    if (found := opening.search(text)) and (stray := text[: found.start()].strip()):
        line = text.count("\n", 0, found.start()) + 1
        raise FormatError(
            f"{what} starts on line {line}, after other text: {stray[:80].splitlines()[0]!r}. "
            "Remove that text."
        )


def _content(path: str) -> bytearray:
    """A file's bytes, unpacked. They are read in chunks, as a pipe or gzip tells no size."""
    data = bytearray()
    with when_not_in_use(lambda: open(path, "rb")) as file:
        untrusted.check_size(os.fstat(file.fileno()).st_size)
        stream = gzip.GzipFile(fileobj=file) if file.peek().startswith(_GZIP) else file
        try:
            while chunk := stream.read(_CHUNK):
                data += chunk
                untrusted.check_size(len(data))
        except EOFError:
            raise FormatError("the gzip data is cut short") from None
        except (gzip.BadGzipFile, zlib.error) as error:
            raise FormatError(f"the gzip data is damaged ({error})") from None
    return data
