"""Tells of programs as they are made and built, and of the binaries that are taken from them."""

from __future__ import annotations

from contextlib import suppress
from hashlib import blake2b
from typing import Any

import pyopencl as cl

from benchlib.tuning.tap.wrappers.telling import after, after_init, on_handing_out, tell

_handed_out: set[int] = set()
"""The handles that the program has read. Native code can make kernels of those."""


def install() -> None:
    inner: Any = cl._cl._Program
    after_init(inner, _note_made)
    inner._build = after(inner._build, _note_build)
    inner.get_info = after(inner.get_info, _note_query)
    inner.from_int_ptr = staticmethod(after(inner.from_int_ptr, _note_adopted))
    if hasattr(inner, "link"):
        inner.link = staticmethod(after(inner.link, _note_link))
    for cls in inner, cl.Program:
        on_handing_out(cls, _note_handed_out)


def _note_made(program: Any, context: Any, src: Any, binaries: Any = None) -> None:
    _handed_out.discard(program.int_ptr)
    tell("forget", program.int_ptr)
    if binaries is None:
        program._benchlib_source = _encoded(src)
    else:
        program._benchlib_binary = blake2b(binaries[0]).digest()
        tell("note_binary_loaded", program.int_ptr, bytes(binaries[0]))


def _note_adopted(program: Any, *_: Any, **__: Any) -> None:
    """Native code may have built it, at the address of a program that is gone."""
    if program.int_ptr not in _handed_out:
        tell("forget", program.int_ptr)


def _note_build(_: None, program: Any, options: Any = b"", devices: Any = None) -> None:
    options, noted = _encoded(options), vars(program)
    tell("note_build", program.int_ptr, options, noted.get("_benchlib_source"))
    if binary := noted.get("_benchlib_binary"):  # The run must tell its builds apart.
        program._benchlib_digest = blake2b(binary + options, digest_size=8).hexdigest()
    if program.int_ptr in _handed_out:
        _note_handed_out(program)


def _note_link(program: Any, *_: Any, **__: Any) -> None:
    tell("forget", program.int_ptr)
    tell("note_build", program.int_ptr, None, None)


def _note_query(_: Any, program: Any, asked: int) -> None:
    if asked == cl.program_info.BINARIES:
        tell("note_binary_taken", program.int_ptr)


def _note_handed_out(program: Any) -> None:
    _handed_out.add(program.int_ptr)
    with suppress(cl.Error):  # It has yet to be built.
        tell("note_unseen", program.get_info(cl.program_info.KERNEL_NAMES).split(";"))


def _encoded(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text
