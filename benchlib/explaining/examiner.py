"""The parent's end of the worker: traces a launch, or says why it cannot."""

from __future__ import annotations

import re
from functools import partial
from pathlib import Path

from benchlib.explaining.anatomy import Anatomy
from benchlib.explaining.case import Case
from benchlib.explaining.sample import Sample
from benchlib.explaining.setting import Rewritten, Setting
from benchlib.explaining.trace import Trace
from benchlib.explaining.tracing import Layout, traced
from benchlib.hardware.isolated import Failure
from benchlib.opencl_c.kernel import Kernel
from benchlib.opencl_c.preprocessor import reading
from benchlib.opencl_c.tokens import Unreadable
from benchlib.tuning.differences import Difference
from benchlib.tuning.launch import KERNEL, Launch, is_edited
from benchlib.tuning.replayer import Replayer

PATIENCE_S = 10

_CAREFUL_POCL = {"POCL_WORK_GROUP_METHOD": "cbs"}
"""By its usual method, once a barrier may be skipped, PoCL can send all of a group down the branch
that its first work item takes at the end of a traced kernel."""


class Refusal(Exception):
    """A kernel cannot be traced, or its trace cannot be trusted."""


class Examiner(Replayer):
    WORKER = "benchlib.explaining.worker"

    def __init__(self, folder: Path, edited: bool, patience_s: float | None = None) -> None:
        super().__init__(folder, patience_s or PATIENCE_S)
        if edited and is_edited(folder, self.launch):
            self.main = self.input = self.main._replace(reference=self.launch.as_edited)

    def setting(self) -> Setting:
        setting: Setting = self.ask("setting", self.launch.global_offset)
        shared = {at for each in (self.main, *self.others) for at in _shared(each.launch)}
        given = (each._replace(is_shared=at in shared) for at, each in enumerate(setting.arguments))
        return setting._replace(arguments=tuple(given))

    def trace(self, setting: Setting) -> tuple[Case, Difference | None]:
        """With how the traced results differ from the kernel's own."""
        anatomy, sample = self._anatomy(setting), Sample(setting)
        layout = Layout(anatomy, sample)
        is_risky = setting.is_pocl and anatomy.may_skip_a_barrier()
        scratch, difference = self._run_traced(traced(anatomy, setting, sample, layout), is_risky)
        found = Trace(anatomy, setting, sample, layout, scratch)
        for misfit in found.misfits():
            raise Refusal(f"the counts of its traced form do not fit each other: {misfit}")
        return Case(anatomy, setting, found), difference

    def _anatomy(self, setting: Setting) -> Anatomy:
        if not setting.source:
            raise Refusal("OpenCL was given only a binary")
        try:
            tokens = reading(setting.source, KERNEL, setting.options, partial(self.ask, "judge"))
            return Anatomy(Kernel(tokens, self.launch.name))
        except (Unreadable, Failure) as error:
            raise Refusal(f"its source cannot be followed: {cause(error)}") from None
        except RecursionError:
            raise Refusal("its source is nested too deeply to be followed") from None

    def _run_traced(self, choice: Rewritten, is_risky: bool) -> tuple[bytes, Difference | None]:
        if is_risky:
            self.restart(_CAREFUL_POCL)
        try:
            answer: tuple[bytes, Difference | None] = self.ask("trace", choice, self.baseline)
        except Failure as failure:
            raise Refusal(f"its traced form fails on this driver: {cause(failure)}") from None
        finally:
            if is_risky:
                self.restart({})
        return answer


def _shared(launch: Launch) -> list[int]:
    memories = [each.memory if each.kind == "memory" else None for each in launch.arguments]
    return [at for at, each in enumerate(memories) if each is not None and memories.count(each) > 1]


def cause(error: Exception) -> str:
    """Of a compiler's log, the first error."""
    errors = re.findall(r"error: (.*)", str(error))
    return errors[0] if errors else " ".join(str(error).split())
