"""What advice needs to know of a program's source, which is itself never kept."""

from __future__ import annotations

import re
from collections import defaultdict
from hashlib import blake2b
from typing import NamedTuple

MAX_BODY = 100_000
"""Nothing is told of a longer kernel, which a program has generated."""

_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CACHE_DEFEATER = re.compile(r"__constant int pyopencl_defeat_cache_\w+ = 0;")
_NUMBER = re.compile(
    # Those in attributes, in the sizes of arrays and in directives cannot be arguments.
    r"(?P<fixed>__attribute__\s*\(\(.*?\)\)|#\s*(?:if|elif|pragma)\b.*"
    r"|\b(?:u?(?:char|short|int|long)|half|float|double)\d*\s+\w+(?:\s*\[[^]]*\])+)"
    r"|(?:-\s*)?(?<![\w.])\.?\d(?:[eEpP][-+]|[\w.])*"
)

_KERNEL = re.compile(r"kernel\b[^;{#]{0,300}?\b(\w+)\s*\(([^;{()]*)\)\s*\{")
_MEMORY = re.compile(r"\b_*(global|constant)\b|\bimage\w+_t\b")
_READ_ONLY = re.compile(r"\b_*(const|constant|read_only)\b")
_BRACE = re.compile(r"[{}]")
_USE = re.compile(
    r"(?P<before>\+\+|--|[&(,])?\s*\b(?P<name>\w+)(?=(?:\s*\[(?P<index>(?:[^][]|\[[^][]*\])*)\]"
    r"(?:\.\w+|\[[^][]*\])*)?\s*(?P<after>(?:[-+*/%&|^]|<<|>>)?=(?!=)|\+\+|--|[),])?)"
)
_OWN_INDEX = "get_global_id(0)"
_NAME_OF_OWN_INDEX = re.compile(r"#define\s+(\w+)\s+\(?get_global_id\(0\)\)?\s*$", re.MULTILINE)
_COOPERATION = re.compile(r"barrier\s*\(|\batom(ic)?_|\b_*local\b")
_PYOPENCLS_POINTER = re.compile(r"^.*\w__base\b.*$", re.MULTILINE)
"""Its generated kernels call a parameter `x__base`, and make of it the pointer `x`."""


def template(source: str, options: str) -> str:
    """A digest that is the same for sources and options which differ only in their numbers."""
    text = _COMMENT.sub("", _CACHE_DEFEATER.sub("", source)) + "\n" + options
    words = " ".join(_NUMBER.sub(lambda match: match["fixed"] or "0", text).split())
    return blake2b(words.encode(errors="replace"), digest_size=8).hexdigest()


class KernelText(NamedTuple):
    elementwise: bool = False
    """Each work item, by the look of it, touches only its own elements."""
    access: str = ""
    """A letter for each argument that is a buffer or an image: "r" if the kernel only reads it,
    "w" if it writes it, and "?" if the text does not tell."""


def describe_kernels(source: str) -> dict[str, KernelText]:
    source = _COMMENT.sub("", source)
    for name in _NAME_OF_OWN_INDEX.findall(source):
        source = source.replace(f"[{name}]", f"[{_OWN_INDEX}]")
    return {
        head[1]: _describe(list(filter(_MEMORY.search, head[2].split(","))), body)
        for head in _KERNEL.finditer(source)
        if (body := _body(source, head.end()))
    }


def _body(source: str, start: int) -> str:
    depth = 1
    for brace in _BRACE.finditer(source, start, start + MAX_BODY):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return source[start : brace.start()]
    return ""


def _describe(parameters: list[str], body: str) -> KernelText:
    names = [re.findall(r"\w+", parameter)[-1].removesuffix("__base") for parameter in parameters]
    uses = defaultdict(list)
    for use in _USE.finditer(_PYOPENCLS_POINTER.sub("", body) if "__base" in body else body):
        uses[use["name"]].append(use)
    indices = {"".join((use["index"] or "").split()) for name in names for use in uses[name]}
    return KernelText(
        len(indices) == 1 and _is_own(min(indices), body) and not _COOPERATION.search(body),
        "".join(map(_access, parameters, (uses[name] for name in names))),
    )


def _is_own(index: str, body: str) -> bool:
    """Whether it is the work item's own index, or the variable of pyopencl's loop."""
    if index == _OWN_INDEX or (index == "i" and "work_group_start" in body):
        return True
    values = re.findall(rf"\b{re.escape(index)}\s*([-+*/%]?=(?!=)[^;,]*|\+\+|--)", body)
    return bool(index) and ["".join(value.split()) for value in values] == [f"={_OWN_INDEX}"]


def _access(parameter: str, uses: list[re.Match[str]]) -> str:
    if _READ_ONLY.search(parameter.partition("*")[0]):
        return "r"
    letters = set(map(_letter, uses))
    if "write_only" in parameter or "w" in letters:
        return "w"
    return "r" if letters == {"r"} else "?"  # One that seems unused may be used in a macro.


def _letter(use: re.Match[str]) -> str:
    before, after = use["before"], use["after"]
    if use["index"] is None or before == "&":
        return "?"
    if before in ("++", "--") or after not in (None, ")", ","):
        return "w"
    # Alone in brackets or as an argument, an element may be handed to `&` or to a macro.
    return "?" if before and after else "r"
