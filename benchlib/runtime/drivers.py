"""The driver of the `intel` extra, whose wheel registers it under a wrong path."""

from __future__ import annotations

import os
import sys

SYSTEM_VENDORS = "/etc/OpenCL/vendors"
_CHOICES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")


def intel_driver() -> str | None:
    path = os.path.join(sys.prefix, "lib", "libintelocl.so")
    return path if os.path.exists(path) else None


def fall_back_on_intel() -> None:
    """Only where OpenCL would otherwise have no driver, so it changes no program that works."""
    if (intel := intel_driver()) and os.environ.keys().isdisjoint(_CHOICES) and not _has_driver():
        os.environ["OCL_ICD_VENDORS"] = intel


def _has_driver() -> bool:
    """Loaders look in the system, in a conda environment, and in pyopencl's wheel."""
    from importlib.util import find_spec
    from pathlib import Path

    folders = [Path(SYSTEM_VENDORS), Path(sys.prefix, "etc", "OpenCL", "vendors")]
    if (pyopencl := find_spec("pyopencl")) and pyopencl.origin:
        folders.append(Path(pyopencl.origin).with_name(".libs"))
    try:
        entries = [entry.read_bytes().strip() for f in folders for entry in f.glob("*.icd")]
    except OSError:
        return True
    return any(entry and (not os.path.isabs(entry) or os.path.exists(entry)) for entry in entries)
