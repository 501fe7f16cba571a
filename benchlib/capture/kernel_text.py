"""What advice needs to know of a program's source, which is itself never kept."""

from __future__ import annotations

import re
from hashlib import blake2b
from typing import NamedTuple

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_NUMBER = re.compile(r"(?:-\s*)?(?<![\w.])\.?\d(?:[eEpP][-+]|[\w.])*")
_CACHE_DEFEATER = re.compile(r"__constant int pyopencl_defeat_cache_\w+ = 0;")

_KERNEL = re.compile(r"kernel\b[^;{]*?\bvoid\b[^;{]*?(\w+)\s*\(([^;{()]*)\)\s*\{")
_MEMORY = re.compile(r"\b_*(global|constant)\b|\bimage\w+_t\b")
_READ_ONLY = re.compile(r"\b_*(const|constant|read_only)\b")
_ASSIGNMENT = r"(?:\.\w+)*\s*(?:(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--)"
_BRACE = re.compile(r"[{}]")
_SUBSCRIPT = re.compile(r"\[([^\]]*)\]")
_OWN_INDEX = "get_global_id(0)"
_NAME_OF_OWN_INDEX = re.compile(r"#define\s+(\w+)\s+\(?get_global_id\(0\)\)?\s*$", re.MULTILINE)
_COOPERATION = re.compile(r"barrier\s*\(|\batom(ic)?_|\b_*local\b|\b(read|write)_image|\bvload")


def template(source: str, options: str) -> str:
    """A digest that is the same for sources and options which differ only in their numbers."""
    text = _COMMENT.sub("", _CACHE_DEFEATER.sub("", source)) + "\0" + options
    words = " ".join(_NUMBER.sub("0", text).split())
    return blake2b(words.encode(errors="replace"), digest_size=8).hexdigest()


class KernelText(NamedTuple):
    elementwise: bool = False
    """Each work item, by the look of it, touches only its own elements."""
    access: str = ""
    """A letter for each argument that is a buffer or an image: "r" if the kernel only reads it,
    "w" if it writes it, and "?" if the text does not tell."""


def describe_kernels(source: str) -> dict[str, KernelText]:
    source, found = _COMMENT.sub("", source), {}
    for name in _NAME_OF_OWN_INDEX.findall(source):
        source = source.replace(f"[{name}]", f"[{_OWN_INDEX}]")
    for head in _KERNEL.finditer(source):
        body = _body(source, head.end())
        memory = filter(_MEMORY.search, head[2].split(","))
        access = "".join(_access(parameter, body) for parameter in memory)
        found[head[1]] = KernelText(_is_elementwise(body, access), access)
    return found


def _body(source: str, start: int) -> str:
    depth = 1
    for brace in _BRACE.finditer(source, start):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return source[start : brace.start()]
    return ""


def _is_elementwise(body: str, access: str) -> bool:
    """All its subscripts are the work item's own index, or the loop variable of pyopencl's."""
    subscripts = {"".join(subscript.split()) for subscript in _SUBSCRIPT.findall(body)}
    if len(subscripts) != 1 or _COOPERATION.search(body):
        return False
    (index,) = subscripts
    if index == "i" and "work_group_start" in body:
        return True
    values = re.findall(rf"\b{re.escape(index)}\s*([-+*/%]?=(?!=)[^;,]*|\+\+|--)", body)
    is_own = index == _OWN_INDEX or ["".join(v.split()) for v in values] == [f"={_OWN_INDEX}"]
    return is_own and "?" not in access


def _access(parameter: str, body: str) -> str:
    if _READ_ONLY.search(parameter.partition("*")[0]):
        return "r"
    # pyopencl's generated kernels call a parameter `x__base`, and the pointer that they use `x`.
    name = re.findall(r"\w+", parameter)[-1].removesuffix("__base")
    element = rf"\b{name}\s*\[(?:[^][]|\[[^][]*\])*\]"
    if "write_only" in parameter or re.search(element + _ASSIGNMENT, body):
        return "w"
    only_indexed = len(re.findall(element, body)) == len(re.findall(rf"\b{name}\b", body)) > 0
    escapes = re.search(rf"(&|\+\+|--)\s*{name}\b", body)
    return "r" if only_indexed and not escapes else "?"
