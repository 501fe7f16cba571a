"""A kernel that is being rewritten, for tracing or for an experiment.

Each of its functions gets a pointer `bl` to a private struct, which compilers keep in registers.
That has `scratch`, a buffer; `zero`, which the compiler does not know to be 0; and `item`, a
work item's number, counted group by group.
"""

from __future__ import annotations

from collections.abc import Sequence

from benchlib.explaining.anatomy import Anatomy
from benchlib.explaining.setting import Rewritten, Setting
from benchlib.opencl_c.accesses import Access
from benchlib.opencl_c.preprocessor import flags
from benchlib.opencl_c.rewrite import Change, Rewrite
from benchlib.opencl_c.syntax import Node
from benchlib.tuning.launch import Size

OUR_PARAMETERS = "global ulong *bl_scratch, uint bl_zero"

_PRELUDE = """
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define BL_LINEAR(id, size) (id(0) + size(0) * (id(1) + size(1) * id(2)))
#define BL_GROUP BL_LINEAR(get_group_id, get_num_groups)
#define BL_GROUP_SIZE (get_local_size(0) * get_local_size(1) * get_local_size(2))
#define BL_IN_GROUP BL_LINEAR(get_local_id, get_local_size)
"""


class Instrumented(Rewrite):
    def __init__(self, anatomy: Anatomy, setting: Setting, unrolls: bool = True) -> None:
        super().__init__(anatomy.kernel, unrolls)
        self.anatomy, self.setting = anatomy, setting
        self.types, self.functions = "", ""
        """What comes before the struct, and after it."""
        self.fields = ["global ulong *scratch;", "uint zero;", "size_t item;"]
        self.at_start = [
            "bl_state bl_own = {bl_scratch, bl_zero, BL_GROUP * BL_GROUP_SIZE + BL_IN_GROUP};",
            "private bl_state *bl = &bl_own;",
        ]
        self.at_end: list[str] = []
        self.words = list(map(_not_ours, self.words))
        self._pass_state()
        for storage in anatomy.storages:
            self._note_base(storage)

    def _pass_state(self) -> None:
        tokens, main, depth = self.kernel.tokens, self.kernel.main.function, 0
        names = {routine.function.name for routine in self.kernel.routines}
        for at, token in enumerate(tokens[:-2]):
            depth += (token.text == "{") - (token.text == "}")
            if token.text in names and tokens[at + 1].text == "(":
                declared = OUR_PARAMETERS if token.text == main.name else "private bl_state *bl"
                is_void = [each.text for each in tokens[at + 2 : at + 4]] == ["void", ")"]
                is_alone = is_void or tokens[at + 2].text == ")"
                self.words[at + 1] = f"({'bl' if depth else declared}{'' if is_alone else ','}"
                self.words[at + 2] = "" if is_void else self.words[at + 2]
        for called in self.kernel.routines[1:]:
            for at in range(called.function.span.start, called.body.span.start):
                self.words[at] = "" if tokens[at].text.strip("_") == "kernel" else self.words[at]

    # ---- Memory

    def base(self, storage: Node) -> str:
        """A `char` pointer to the start of a buffer or a local variable."""
        return f"bl->base{self.anatomy.storages.index(storage)}"

    def room(self, storage: Node) -> str:
        """Its size in bytes."""
        if storage in self.anatomy.ingredients.parameters:
            return f"{self.anatomy.room(storage, self.setting)}UL"
        return f"{self.base(storage)}_room"

    def _note_base(self, storage: Node) -> None:
        base, name = self.base(storage), _not_ours(storage.token.text)
        pointer = f"{storage.type.space} char *"
        field = base.removeprefix("bl->")
        self.fields.append(f"{pointer}{field}; ulong {field}_room;")
        if storage in self.anatomy.ingredients.parameters:
            self.at_start.append(f"{base} = ({pointer}){name};")
            return
        variable = next(n for n in self.kernel.nodes if n.token is storage.token)
        note = f"{base} = ({pointer})&{name}; {base}_room = sizeof({name});"
        self.surround(self.kernel.parents[variable], "", note)

    def size(self, access: Access) -> str:
        """Of what it moves each time."""
        if access.node.kind != "call":
            arrow = "" if access.is_place else "*"
            return f"sizeof({arrow}({self.unchanged(access.operand)}))"
        is_half = "_half" in access.node.token.text
        element = "2" if is_half else f"sizeof(*({self.unchanged(access.operand)}))"
        return f"{access.length or 1} * {element}"

    def redirect(self, access: Access, change: Change) -> None:
        """Makes it go to another address. `change` gets the old one, as a pointer."""
        operand, same = access.operand, self.unchanged(access.operand)
        if access.is_place:
            self.change(operand, lambda old: f"(*(__typeof__(&({same})))({change(f'&({old})')}))")
            return
        cast = f"(__typeof__(({same}) + 0))"
        if not access.length:
            self.change(operand, lambda old: f"({cast}({change(old)}))")
            return

        def call(_: str) -> str:
            *value, offset, pointer = map(self.text, access.node.parts)
            address = change(f"({pointer}) + (size_t)({offset}) * {access.length}")
            return f"{access.node.token.text}({', '.join([*value, '0', f'{cast}({address})'])})"

        self.change(access.node, call)

    # ---- Ids

    def act_as(self, group: Sequence[str], local: Sequence[str]) -> None:
        """Gives each work item another group id and local id: an expression for each axis."""
        setting, axes = self.setting, range(len(self.setting.group))
        ids = [
            f"({group[d]}) * {setting.group[d]} + ({local[d]}) + {setting.offset[d]}" for d in axes
        ]
        answers = {
            "get_group_id": (*group, 0, 0),
            "get_local_id": (*local, 0, 0),
            "get_global_id": (*ids, 0, 0),
            "get_num_groups": (*setting.groups, 1, 1),
            "get_global_size": (*setting.choice.global_size, 1, 1),
        }
        for query, values in answers.items():
            self.fields.append(f"size_t {query}s[3];")
            self.at_start += [f"bl->{query}s[{d}] = {values[d]};" for d in range(3)]
            for call in self.kernel.builtin_calls(query):
                self.replace(call, f"bl->{query}s[{self.unchanged(call.parts[0])}]")

    # ---- The result

    def finished(
        self, global_size: Size | None = None, fix_group: bool = False, scratch_bytes: int = 4_096
    ) -> Rewritten:
        """With `fix_group`, the driver neither chooses the local size nor runs out of registers."""
        main, choice = self.kernel.main, self.setting.choice
        self.words[main.body.span[0]] = "\n".join(["{", *self.at_start])
        if self.at_end:
            self.words[main.body.span[-1]] = "\n".join(["bl_end:;", *self.at_end, "}"])
            for node in main.body.walk():
                if node.kind == "jump" and node.token.text == "return":
                    self.words[node.span.start] = ""
                    self.surround(node, "{", "goto bl_end; }")
        if fix_group and not main.function.has_fixed_group:
            start, sides = main.function.span.start, (*self.setting.group, 1, 1)[:3]
            self.words[start] = f"__attribute__((reqd_work_group_size{sides})) {self.words[start]}"
        defined = (value for flag, value in flags(self.setting.options) if flag == "-D")
        undefining = [f"#undef {value.split()[0].partition('(')[0]}" for value in defined]
        state = f"typedef struct {{ {' '.join(self.fields)} }} bl_state;"
        return Rewritten(
            choice.options,
            global_size or choice.global_size,
            self.setting.group if fix_group else choice.local_size,
            source="\n".join(
                [*undefining, _PRELUDE, self.types, state, self.functions, self.source()]
            ),
            scratch_bytes=scratch_bytes,
        )


def _not_ours(word: str) -> str:
    return f"users_{word}" if word == "bl" or word.startswith(("bl_", "BL_")) else word
