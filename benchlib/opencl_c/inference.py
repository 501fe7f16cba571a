"""The type of an expression, from those of its parts.

A pointer's type and an address space are exact. Of a number, only the type of its elements is
kept up, and only as far as to tell floats and doubles from the rest.
"""

from __future__ import annotations

import re

from benchlib.opencl_c.syntax import Node
from benchlib.opencl_c.tokens import Unreadable
from benchlib.opencl_c.types import NUMBER, Type, builtin, pointer_to

_FLOATING = re.compile(r"(\d*\.\d*|\d+(?=[eE]))([eE][-+]?\d+)?(?P<suffix>[fF]?)")
_NAMES_ITS_TYPE = re.compile(r"(?:convert|as)_([a-z]+\d*).*")
_TRUTHS = ("==", "!=", "<", ">", "<=", ">=", "&&", "||", "!")
_FLOAT, _DOUBLE = Type("number", "float"), Type("number", "double")


def type_of(node: Node) -> Type:
    """Of any but a variable's name or a call of the program's own function."""
    word, types = node.token.text, [part.type for part in node.parts]
    if node.kind in ("cast", "variable"):
        return node.type
    if node.kind == "literal" and (match := _FLOATING.fullmatch(word)):
        return _FLOAT if match["suffix"] else _DOUBLE
    if node.kind == "name" and word.startswith("M_"):  # The driver's, such as M_PI.
        return _FLOAT if word.endswith("_F") else _DOUBLE
    if node.kind == "address":
        return pointer_to(types[0])
    if node.kind in ("element", "member"):
        return _part_of(node, types)
    if node.kind == "call":
        return _of_builtin(word, types)
    if node.kind in ("sequence", "block", "assignment") and types:
        return _as_value(types[0 if node.kind == "assignment" else -1])
    if node.kind in ("binary", "unary", "choice") and word not in _TRUTHS:
        return _common(word, types[node.kind == "choice" :])
    return NUMBER


def _part_of(node: Node, types: list[Type]) -> Type:
    """It lies in the address space of the whole."""
    whole = next((type for type in types if type.kind in ("pointer", "array")), types[0])
    if whole.kind == "number":
        return _components(whole, node.token.text)
    part = whole.member(node.token.text) if node.kind == "member" else whole.of
    if part is None:
        raise Unreadable(f"the type at {node.token.text} is not known", node.token)
    return part if whole.kind == "pointer" else part._replace(space=whole.space)


def _components(vector: Type, selector: str) -> Type:
    scalar = vector.name.rstrip("0123456789")
    length = len(selector.lstrip("sS"))
    if selector in ("lo", "hi", "even", "odd"):
        length = (int(vector.name.removeprefix(scalar) or 2) + 1) // 2
    return vector._replace(name=f"{scalar}{length if length > 1 else ''}")


def _as_value(type: Type) -> Type:
    if type.kind == "array" and type.of:
        return pointer_to(type.of._replace(space=type.space))
    return type._replace(space="")


def _common(operator: str, types: list[Type]) -> Type:
    values = list(map(_as_value, types))
    others = [value for value in values if value.kind != "number"]
    if others and not (operator == "-" and len(others) == 2):
        return others[0]
    floating = [value for value in values if value.floats]
    vectors = [value for value in floating if value.name != value.floats]
    return min(vectors or floating, key=lambda value: value.floats, default=NUMBER)


def _of_builtin(name: str, types: list[Type]) -> Type:
    if match := _NAMES_ITS_TYPE.fullmatch(name):
        return builtin(match[1]) or NUMBER
    if name == "read_imagef" or "_half" in name:
        return _FLOAT
    if name.startswith(("is", "get_", "read_image")):
        return NUMBER
    numbers = (_as_value(type).of or type for type in types)
    return _common("", [type for type in numbers if type.kind == "number"])
