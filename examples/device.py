"""Finds an OpenCL device that works, for the examples and the tests."""

import os
import sys
import warnings
from pathlib import Path

import pyopencl as cl

INTEL = {
    "OCL_ICD_VENDORS": Path(sys.prefix, "lib", "libintelocl.so"),
    "OCL_ICD_FILENAMES": Path(sys.prefix, "Library", "bin", "intelocl64.dll"),
}


def create_context():
    """On the device that PYOPENCL_CTX names, or else on the first one that can build a kernel."""
    # Intel's wheel registers its driver under a wrong path, and on Windows not at all.
    for variable, intel in INTEL.items():
        if intel.exists():
            os.environ.setdefault(variable, str(intel))
    warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's compiler always says something.

    problem = "there is none"
    try:
        for choice in [os.environ["PYOPENCL_CTX"]] if "PYOPENCL_CTX" in os.environ else choices():
            try:
                context = cl.create_some_context(interactive=False, answers=choice.split(":"))
                cl.Program(context, "kernel void nothing() {}").build()
            except (cl.Error, RuntimeError) as error:
                problem = str(error).splitlines()[0]
            else:
                os.environ["PYOPENCL_CTX"] = choice  # For child processes.
                return context
    except cl.Error as error:
        problem = str(error)
    sys.exit(f"No OpenCL device works ({problem}). `python -m benchlib devices` says what to do.")


def choices():
    for number, platform in enumerate(cl.get_platforms()):
        count = len(platform.get_devices())
        # An old pyopencl refuses the number of a platform's only device.
        yield from [str(number)] if count == 1 else (f"{number}:{index}" for index in range(count))
