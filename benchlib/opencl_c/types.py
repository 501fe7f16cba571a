"""OpenCL C's types, as far as they tell pointers from numbers, and give sizes."""

from __future__ import annotations

import re
from typing import Literal, NamedTuple

_BYTES = {"char": 1, "short": 2, "half": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_NUMBER = re.compile(r"u?(char|short|half|int|float|long|double)(2|3|4|8|16)?")
_OTHER = re.compile(
    r"void|bool|_Bool|(size|ptrdiff|u?intptr|sampler|event)_t|cl_mem_fence_flags"
    r"|atomic_(u?int|u?long|float|double|flag)|memory_(order|scope)"
)
_IMAGE = re.compile(r"image[123]d\w*_t")
_WIDE_INTEGER = re.compile(r"u?(int|long)|(size|ptrdiff)_t")


class Type(NamedTuple):
    kind: Literal["number", "pointer", "array", "struct", "union", "image", "function"]
    name: str = ""
    """Of a number."""
    of: Type | None = None
    """What a pointer points to, an array holds or a function returns."""
    length: int = 0
    """Of an array, or 0 if that is not known."""
    members: dict[str, Type] | None = None
    """Of a struct or a union, or a function's parameters."""
    space: str = ""
    """"global", "constant" or "local", where a qualifier says so."""
    plain: bool = True
    """No attribute may have changed its size."""

    @property
    def holds_index(self) -> bool:
        """Whether a work item's id stays as it is in a variable of this type."""
        return bool(_WIDE_INTEGER.fullmatch(self.name))

    @property
    def floats(self) -> str:
        """ "float" or "double" for a scalar or a vector of those, and else empty."""
        return next((name for name in ("float", "double") if self.name.startswith(name)), "")

    @property
    def is_constant(self) -> bool:
        return self.space == "constant" or self.name == "sampler_t"

    @property
    def holds_pointer(self) -> bool:
        return self.kind == "pointer" or any(part.holds_pointer for part in self._parts)

    @property
    def holds_double(self) -> bool:
        return self.floats == "double" or any(part.holds_double for part in self._parts)

    @property
    def holds_union(self) -> bool:
        return self.kind == "union" or any(part.holds_union for part in self._parts)

    @property
    def _parts(self) -> list[Type]:
        if self.kind == "array" and self.of:
            return [self.of]
        return list(self.members.values()) if self.members and self.kind != "function" else []

    @property
    def size(self) -> int:
        """In bytes, or 0 if that is not known."""
        if not self.plain:
            return 0
        if match := _NUMBER.fullmatch(self.name):
            return _BYTES[match[1]] * int((match[2] or "1").replace("3", "4"))
        if self.kind == "array" and self.of:
            return self.length * self.of.size
        end = 0
        for member in self._parts:
            if not (size := member.size):
                return 0
            start = _rounded_up(end, member.alignment) if self.kind == "struct" else 0
            end = max(end, start + size)
        return end and _rounded_up(end, self.alignment)

    @property
    def alignment(self) -> int:
        return max(part.alignment for part in self._parts) if self._parts else self.size

    def member(self, name: str) -> Type | None:
        """One that has no name is kept under a number, and its own members count as ours."""
        members = self.members or {}
        inner = (each.member(name) for key, each in members.items() if key.isdigit())
        return members.get(name) or next(filter(None, inner), None)


NUMBER = Type("number")


def builtin(name: str) -> Type | None:
    if _NUMBER.fullmatch(name) or _OTHER.fullmatch(name):
        return Type("number", name)
    return Type("image", space="global") if _IMAGE.fullmatch(name) else None


def pointer_to(type: Type) -> Type:
    return Type("pointer", of=type)


def _rounded_up(size: int, step: int) -> int:
    return -(-size // step) * step
