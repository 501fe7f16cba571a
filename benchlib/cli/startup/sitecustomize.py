"""`benchlib run` puts this folder on PYTHONPATH, so each Python of the run does this as it starts.

It must parse and do no harm in any version of Python.
"""

import os
import sys


def _follow():  # type: () -> None
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that ours has hidden.
    except ImportError:
        sys.modules[__name__] = ours

    if sys.version_info >= (3, 10) and _is_main_interpreter():
        try:
            _import_benchlib(os.path.dirname(os.path.dirname(os.path.dirname(here))))
            __import__("benchlib.cli.member", fromlist=["join"]).join()
        except Exception:  # Even another release may be there. The parent will miss this one.
            pass


def _is_main_interpreter():  # type: () -> bool
    """A subinterpreter runs this file too, and is no process. Only the main one has signals."""
    signal = __import__("_signal")
    try:
        signal.set_wakeup_fd(signal.set_wakeup_fd(-1))
    except ValueError:
        return False
    return True


def _import_benchlib(home):  # type: (str) -> None
    """The child's own, or else the parent's. Nothing else comes from the parent's `home`."""
    from importlib.machinery import PathFinder
    from importlib.util import find_spec, module_from_spec

    if not find_spec("attrs"):
        raise ImportError("attrs")
    spec = None if find_spec("benchlib") else PathFinder.find_spec("benchlib", [home])
    if spec and spec.loader:
        sys.modules["benchlib"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["benchlib"])


_follow()
