"""What advice needs to know of a program's source, which is itself never kept."""

from __future__ import annotations

import re
from hashlib import blake2b

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_NUMBER = re.compile(r"(?:-\s*)?(?<![\w.])\.?\d(?:[eEpP][-+]|[\w.])*")
_CACHE_DEFEATER = re.compile(r"__constant int pyopencl_defeat_cache_\w+ = 0;")

_KERNEL = re.compile(r"kernel\b[^;{]*?\bvoid\b[^;{]*?(\w+)\s*\([^;{()]*\)\s*\{")
_BRACE = re.compile(r"[{}]")
_SUBSCRIPT = re.compile(r"\[([^\]]*)\]")
_COOPERATION = re.compile(r"barrier\s*\(|\batom(ic)?_|\b_*local\b|\b(read|write)_image|\bvload")


def template(source: str, options: str) -> str:
    """A digest that is the same for sources and options which differ only in their numbers."""
    text = _COMMENT.sub("", _CACHE_DEFEATER.sub("", source)) + "\0" + options
    words = " ".join(_NUMBER.sub("0", text).split())
    return blake2b(words.encode(errors="replace"), digest_size=8).hexdigest()


def elementwise_kernels(source: str) -> frozenset[str]:
    """The kernels in which each work item, by the look of it, touches only its own elements."""
    source = _COMMENT.sub("", source)
    kernels = _KERNEL.finditer(source)
    return frozenset(head[1] for head in kernels if _is_elementwise(_body(source, head.end())))


def _body(source: str, start: int) -> str:
    depth = 1
    for brace in _BRACE.finditer(source, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return source[start : brace.start()]
    return ""


def _is_elementwise(body: str) -> bool:
    """All its subscripts are one variable, or the work item's own index."""
    subscripts = {"".join(subscript.split()) for subscript in _SUBSCRIPT.findall(body)}
    if len(subscripts) != 1 or _COOPERATION.search(body):
        return False
    (index,) = subscripts
    return index.isidentifier() or index == "get_global_id(0)"
