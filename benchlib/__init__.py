"""Bill the wall and device time of a PyOpenCL program to a tree of accounts.

    with bill_to("kernel/upload"):
        cl.enqueue_copy(queue, buffer, host)
    benchlib.print()

What is in `__all__` here and in `benchlib.analysis` is public, and so is `print`. All else is not.

PYTEST_DONT_REWRITE: pytest would warn that it cannot rewrite a plugin that is already imported.
"""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING

from benchlib.api import disable, enable, flush, name_queue, reset, save, snapshot, track
from benchlib.api import print as print
from benchlib.model.errors import BenchlibError, BenchlibWarning, FormatError
from benchlib.opencl.profiling import capture
from benchlib.record.benchmark import Benchmark, get_benchmark, use_benchmark
from benchlib.record.block import bill_to
from benchlib.record.current import add_work, current_account, paused
from benchlib.record.decorators import bill_iter, billed
from benchlib.record.environment import apply_environment as _apply_environment

__version__ = "0.1.0"

# `print` is left out, so that `from benchlib import *` leaves the builtin alone.
__all__ = [
    "Account",
    "BenchlibError",
    "BenchlibWarning",
    "Benchmark",
    "BudgetExceeded",
    "FormatError",
    "Snapshot",
    "add_work",
    "bill_iter",
    "bill_to",
    "billed",
    "budget",
    "capture",
    "current_account",
    "diff",
    "disable",
    "enable",
    "flush",
    "gather",
    "get_benchmark",
    "load",
    "merge",
    "name_queue",
    "observe",
    "paused",
    "reset",
    "save",
    "snapshot",
    "track",
    "use_benchmark",
    "worker",
]

# These load on first use, which keeps attrs and the model out of `import benchlib`.
if TYPE_CHECKING:
    from benchlib.analysis.diff import diff
    from benchlib.analysis.merge import merge
    from benchlib.formats.reading import load
    from benchlib.integrations.budget import BudgetExceeded, budget
    from benchlib.integrations.mpi import gather
    from benchlib.integrations.workers import worker
    from benchlib.model.account import Account
    from benchlib.model.snapshot import Snapshot
    from benchlib.opencl.observers import observe
else:
    _LAZY = {
        "Account": "model.account",
        "BudgetExceeded": "integrations.budget",
        "Snapshot": "model.snapshot",
        "budget": "integrations.budget",
        "diff": "analysis.diff",
        "gather": "integrations.mpi",
        "load": "formats.reading",
        "load_ipython_extension": "integrations.ipython",
        "merge": "analysis.merge",
        "observe": "opencl.observers",
        "worker": "integrations.workers",
    }

    def __getattr__(name):
        if name == "analysis":
            return _import_module("benchlib.analysis")
        if name not in _LAZY:
            raise AttributeError(f"module 'benchlib' has no attribute {name!r}")
        globals()[name] = getattr(_import_module(f"benchlib.{_LAZY[name]}"), name)
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_LAZY})


_apply_environment()
