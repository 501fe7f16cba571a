"""Doubles among floats, `pow` and `/` where products would do, and functions of steady values."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from math import frexp
from typing import NamedTuple

from benchlib.analysis.advisor.words import listed
from benchlib.explaining.case import Case
from benchlib.explaining.instrumented import Instrumented
from benchlib.explaining.stretches import COSTLY_FUNCTIONS
from benchlib.explaining.suspect import Experiment, Suspect
from benchlib.opencl_c.syntax import Node

KIND = "costly math"
MOST_EXPONENT = 12
_CODES = {"float": "f", "double": "d", "int": "i", "uint": "I"}


class _Part(NamedTuple):
    nodes: list[Node]
    evidence: str
    change: str


def suspect(case: Case) -> Iterator[Suspect]:
    """Each part also takes its cost out of `code`."""
    code = case.rewrite()
    parts = [p for find in (_doubles, _powers, _divisions, _unchanging) for p in find(case, code)]
    parts.sort(key=lambda part: -case.trace.runs(part.nodes[0]))
    if parts:
        yield Suspect(
            KIND,
            [node.token.line for part in parts for node in part.nodes],
            ". ".join(part.evidence for part in parts),
            ". ".join(part.change for part in parts),
            [Experiment(code.finished())],
        )


def _busiest_first(case: Case, nodes: list[Node]) -> list[Node]:
    return sorted(filter(case.trace.runs, nodes), key=lambda node: -case.trace.runs(node))


def _doubles(case: Case, code: Instrumented) -> Iterator[_Part]:
    kernel = case.kernel
    if any(
        each.kind == "storage" and each.type.holds_double
        for each in case.anatomy.ingredients.parameters
    ):
        return
    doubles = [node for node in kernel.nodes if node.type.floats == "double"]
    working = [node for node in doubles if node.kind in ("binary", "call") and _varies(case, node)]
    if not (working := _busiest_first(case, working)):
        return
    literals = []
    for node in (each for each in doubles if each.kind in ("literal", "name")):
        variable = kernel.declarations.get(node)
        if variable is None:
            is_costly = not {*working}.isdisjoint(kernel.ancestors(node))
            literals += [node.token.text] * is_costly
        if variable is None or variable in kernel.main.parameters:
            code.surround(node, "((float)", ")")
    signature = range(kernel.main.function.span.start, kernel.main.body.span.start)
    for at, word in enumerate(code.words):
        if at not in signature and re.fullmatch(r"(convert_)?double\d*", word):
            code.words[at] = word.replace("double", "float")
    changes = ["declare its variables as float"] * any(n in kernel.declarations for n in doubles)
    if literals:
        suffixed = (f"{each}_F" if each.startswith("M_") else f"{each}f" for each in literals)
        changes.insert(0, f"write {listed(suffixed)}")
    evidence = f"{kernel.quoted(working[0])} is computed in double, though no buffer holds doubles"
    yield _Part(
        working, evidence, f"If floats are exact enough, {' and '.join(changes or ['use them'])}"
    )


def _powers(case: Case, code: Instrumented) -> Iterator[_Part]:
    exponents = {
        call: _number(case, call.parts[1]) for call in case.kernel.builtin_calls("pow[nr]?")
    }
    whole = {call: int(n) for call, n in exponents.items() if n and n.is_integer()}
    if calls := _busiest_first(case, [call for call in whole if abs(whole[call]) <= MOST_EXPONENT]):
        for call in calls:
            code.change(call, partial(_as_product, code, call, whole[call]))
        evidence = f"{case.kernel.quoted(calls[0])} calls the general pow for a whole exponent"
        given = (call for call in calls if _has_argument(case, call.parts[1]))
        proviso = listed(f"{case.kernel.quoted(c.parts[1])} is {whole[c]}" for c in given)
        yield _Part(
            calls, evidence, f"Multiply the base by itself{proviso and f', where {proviso}'}"
        )


def _as_product(code: Instrumented, call: Node, exponent: int, text: str) -> str:
    name, base = f"bl_base{call.span.start}", code.text(call.parts[0])
    product = _product(name, abs(exponent))
    return f"({{ __typeof__({text}) {name} = {base}; {'1 / ' * (exponent < 0)}({product}); }})"


def _product(base: str, exponent: int) -> str:
    """By squaring."""
    if exponent == 1:
        return base
    half = _product(base, exponent // 2)
    return f"({half} * {half}{f' * {base}' * (exponent % 2)})"


def _divisions(case: Case, code: Instrumented) -> Iterator[_Part]:
    """A compiler multiplies instead only by a power of two, where that is exact."""
    quotients = [n for n in case.kernel.nodes if n.token.text == "/" and n.type.floats and n.parts]
    divisors = {node: _number(case, node.parts[1]) for node in quotients if _varies(case, node)}
    inexact = [node for node, n in divisors.items() if n and abs(frexp(n)[0]) != 0.5]
    if found := _busiest_first(case, [node for node in inexact if case.kernel.loop_round(node)]):
        for node in found:
            code.surround(node.parts[1], "1.0f * (1.0f / (", "))")
        evidence = f"{case.kernel.quoted(found[0])} divides by a constant"
        yield _Part(found, evidence, "Multiply by its reciprocal, if the last bit may change")


def _varies(case: Case, node: Node) -> bool:
    return any(each in case.kernel.declarations for each in node.walk())


def _number(case: Case, node: Node) -> float | None:
    """The value of a literal, a variable that is only ever set to one, or a scalar argument."""
    if node.kind in ("cast", "variable") and node.parts:
        return _number(case, node.parts[0])
    if node.kind == "unary" and node.token.text == "-":
        return -(_number(case, node.parts[0]) or 0.0)
    if node.kind == "literal":
        with suppress(ValueError):
            return float(node.token.text.rstrip("fFuU"))
    variable, parameters = case.kernel.declarations.get(node), case.kernel.main.parameters
    if not variable or any(each.kind != "argument" for each in case.anatomy.ingredients.of(node)):
        return None
    if variable in parameters and variable.type.name in _CODES:
        value = case.setting.arguments[parameters.index(variable)].value
        return float(struct.unpack(_CODES[variable.type.name], value)[0])
    return _number(case, variable)


def _unchanging(case: Case, code: Instrumented) -> Iterator[_Part]:
    kernel, anatomy = case.kernel, case.anatomy
    calls = _busiest_first(case, kernel.builtin_calls(f"(?!sincos)({COSTLY_FUNCTIONS})"))
    steady = [call for call in calls if not anatomy.is_uniform(call) and anatomy.is_steady(call)]
    uniform = [call for call in calls if anatomy.is_uniform(call) and _has_argument(case, call)]
    for call in *uniform, *steady:
        code.change(call, lambda text: f"((__typeof__({text}))(0.75f + bl->zero))")
    if steady:
        evidence = f"Each turn of a loop computes the same {listed(map(kernel.quoted, steady))}"
        yield _Part(steady, evidence, "Compute that once, before the loop")
    if uniform:
        evidence = f"Each work item computes the same {listed(map(kernel.quoted, uniform))}"
        yield _Part(uniform, evidence, "Compute that on the host, and pass it as an argument")


def _has_argument(case: Case, node: Node) -> bool:
    return any(each.kind == "argument" for each in case.anatomy.ingredients.of(node))
