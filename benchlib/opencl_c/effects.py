"""What each kernel of a source may read and write, and what its results depend on."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from benchlib.model.effects import LAST_BIT, Effects, Use
from benchlib.opencl_c.interpreter import MEMORY, Access, Cell, Interpreter, Value, is_of_groups
from benchlib.opencl_c.polynomials import ZERO, Element, own_element, term
from benchlib.opencl_c.syntax import Function, Parser
from benchlib.opencl_c.tokens import Token, Unreadable
from benchlib.opencl_c.types import NUMBER

_OF_SIZES = {"get_global_size", "get_num_groups", "get_global_linear_id"}


class Program:
    def __init__(self, readings: Iterable[list[Token]]) -> None:
        self._readings = readings

    def effects(self, kernel: str) -> Effects | None:
        """None if the source does not tell, or if drivers may compile it to different effects."""
        found = set()
        with suppress(Unreadable, RecursionError):
            found = {effects_of(each, kernel) for each in self._parsed if kernel in each.functions}
        return found.pop() if len(found) == 1 else None

    def is_stateless(self) -> bool:
        """Whether it surely has no variable that lasts from one launch to the next."""
        lasting = (v for each in self._parsed for v in each.variables if not v.type.is_constant)
        return bool(self._parsed) and not any([*lasting, *(p.has_statics for p in self._parsed)])

    @cached_property
    def _parsed(self) -> list[Parser]:
        with suppress(Unreadable, RecursionError, OSError):
            distinct = {tuple(token.text for token in each): each for each in self._readings}
            return [Parser(tokens).program() for tokens in distinct.values()]
        return []


def effects_of(program: Parser, name: str) -> Effects:
    kernel = program.functions.get(name)
    if kernel is None or not kernel.is_kernel:
        raise Unreadable(f"{name} is no kernel")
    arguments, run = _arguments(kernel), Interpreter(program)
    run.run(kernel, arguments)
    shared = [cell for argument in arguments for cell in argument.cells]
    buffers = [cell for cell in shared if cell.type.space != "local"]
    local_memory = buffers != shared or "local memory" in run.builtins
    stores = [access for access in run.accesses if access.stored]
    loaded = [access.cell for access in run.accesses if not access.stored]
    return Effects(
        tuple(_use([each for each in run.accesses if each.cell is cell]) for cell in buffers),
        by_group=local_memory or kernel.has_fixed_group or any(map(is_of_groups, run.builtins)),
        by_size=tuple(sorted(_OF_SIZES & run.builtins)),
        local_memory=local_memory,
        moves=len(stores) == 1 and [(stores[0].stored or Value()).copy_of] == loaded,
    )


def _arguments(kernel: Function) -> list[Value]:
    found = []
    for number, type in enumerate((kernel.type.members or {}).values()):
        if type.kind in ("pointer", "image"):
            found.append(
                Value(type, ZERO, cells=frozenset([Cell(type.of or type, is_shared=True)]))
            )
        elif type.holds_pointer:
            raise Unreadable("a parameter holds a pointer")
        else:
            index = term(1, str(number)) if type.holds_index else None
            found.append(Value(type, index, frozenset([number])))
    return found


def _use(accesses: list[Access]) -> Use:
    stores = [access for access in accesses if access.stored]
    causes = frozenset[int]().union(*(store.causes for store in stores))
    scalars = sum({1 << min(cause, LAST_BIT) for cause in causes if cause >= 0})
    facts = len(stores) < len(accesses), bool(stores)
    placed_by = None if MEMORY in causes else scalars
    elements = list(map(_element, accesses))
    shapes = {element and element[:3] for element in elements}
    if len(shapes) != 1 or (shape := shapes.pop()) is None:
        return Use(*facts, placed_by=placed_by)
    fills = any(_fills(access, element) for access, element in zip(accesses, elements, strict=True))
    return Use(*facts, *shape, fills, placed_by)


def _element(access: Access) -> Element | None:
    address = access.address
    size = (address.type.of or NUMBER).size if address.whole_bytes is None else address.whole_bytes
    return own_element(address.number, size)


def _fills(access: Access, element: Element | None) -> bool:
    is_sure = all(cause >= 0 for cause in access.causes) and access.address.whole_bytes is None
    return bool(access.stored and is_sure and element and element.is_whole)
