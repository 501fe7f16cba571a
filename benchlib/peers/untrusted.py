"""Text and JSON from outside: the limits on them, and checks that name the key at fault."""

from __future__ import annotations

import json
import reprlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from benchlib.model.errors import FormatError
from benchlib.render.text import visible

MAX_BYTES = 512 << 20
MAX_CONTAINERS = 32_000_000
"""Of JSON's lists and objects. Each can be three bytes of text, and takes over sixty in memory."""

T = TypeVar("T")
Reader = Callable[[Any], T]
"""Turns a JSON value into one of ours, or raises `Fault`."""

_NOUNS = {dict: "an object", list: "a list", str: "a string", bool: "true or false"}


class Fault(FormatError):
    """A wrong value. It gathers the keys that lead to it on its way out of the document."""

    keys: tuple[str | int, ...] = ()

    def under(self, *keys: str | int) -> Fault:
        self.keys = (*keys, *self.keys)
        return self

    def __str__(self) -> str:
        steps = (
            f".{key}" if isinstance(key, str) and key.isidentifier() else f"[{key!r}]"
            for key in self.keys
        )
        return f"{''.join(steps).removeprefix('.') or 'the document'} {self.args[0]}"


def unexpected(value: object, expected: str) -> Fault:
    return Fault(f"should be {expected}, not {'null' if value is None else reprlib.repr(value)}")


@contextmanager
def reading(name: object) -> Iterator[None]:
    """Makes whatever is wrong with a file one line that starts with its name."""
    try:
        yield
    except FormatError as error:
        raise FormatError(visible(f"{name}: {error}")) from None
    except MemoryError:
        raise FormatError(visible(f"{name}: too large for the memory that is free")) from None
    except RecursionError:
        raise FormatError(visible(f"{name}: nests too deeply")) from None


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise FormatError(f"larger than the limit of {MAX_BYTES >> 20} MiB of text")


def decode(data: bytes | bytearray) -> str:
    """UTF-8 or UTF-16, with or without a byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FormatError(f"line {line} is not UTF-8 or UTF-16 text") from None


def parse_json(text: str) -> Any:
    if text.count("[") + text.count("{") > MAX_CONTAINERS:
        raise FormatError(
            f"the JSON has more lists and objects than the limit of {MAX_CONTAINERS:,}"
        )
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if error.msg.startswith("Unterminated") or not text[error.pos :].strip():
            cause = "is cut short"
        elif error.msg == "Extra data":
            cause = f"is followed by other text: {text[error.pos :][:80].splitlines()[0]!r}"
        else:
            cause = f"is damaged ({error.msg.removesuffix(' at')})"
        raise FormatError(f"line {error.lineno}, column {error.colno}: the JSON {cause}") from None
    except ValueError:
        raise FormatError("the JSON holds a number with thousands of digits") from None


def expect(kind: type[T], value: object) -> T:
    if type(value) is not kind:
        raise unexpected(value, _NOUNS[kind])
    return value


def string(value: object) -> str:
    return expect(str, value)


def member(document: object, key: str, read: Reader[T]) -> T:
    members = expect(dict, document)
    if key not in members:
        raise Fault("is missing").under(key)
    try:
        return read(members[key])
    except Fault as fault:
        raise fault.under(key) from None


def list_of(read: Reader[T]) -> Reader[tuple[T, ...]]:
    def read_list(value: object) -> tuple[T, ...]:
        items, results = expect(list, value), []
        try:
            for item in items:
                results.append(read(item))
        except Fault as fault:
            raise fault.under(len(results)) from None
        return tuple(results)

    return read_list


def object_of(read: Reader[T]) -> Reader[dict[str, T]]:
    return lambda value: {key: member(value, key, read) for key in expect(dict, value)}


def integer(lowest: int, limit: int) -> Reader[int]:
    def read_integer(value: object) -> int:
        if type(value) is not int:
            raise unexpected(value, "an integer")
        if not lowest <= value < limit:
            raise unexpected(
                value, f"at least {lowest:g}" if value < lowest else f"below {limit:g}"
            )
        return value

    return read_integer


def number(lowest: float, limit: float) -> Reader[float]:
    def read_number(value: Any) -> float:
        if type(value) not in (int, float) or not lowest <= value < limit:
            raise unexpected(value, f"a number from {lowest:g} to {limit:g}")
        return float(value)

    return read_number
