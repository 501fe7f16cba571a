"""The drivers that are installed. The wheel of the `intel` extra's registers a wrong path."""

from __future__ import annotations

import glob
import os
import re
import sys

SYSTEM_VENDORS = "/etc/OpenCL/vendors"
_GPUS = ("NVIDIA", "/dev/nvidiactl", "nvidia*.icd"), ("AMD", "/dev/kfd", "amdocl*.icd")
_CHOICES = ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")
_SETTING = re.compile(
    r"(OCL_ICD|POCL|CL_CONFIG|RUSTICL)_\w+|\w+_VISIBLE_DEVICES|\w+_DEVICE_(ORDER|ORDINAL)"
    r"|OPENCL_VENDOR_PATH|ZE_AFFINITY_MASK"
)


def driver_settings() -> dict[str, str]:
    """The variables that choose and set up drivers, in a form that holds in any folder."""
    return {
        name: os.path.abspath(value) if name in _CHOICES and os.path.exists(value) else value
        for name, value in os.environ.items()
        if _SETTING.fullmatch(name) and value
    }


def intel_driver() -> str | None:
    path = os.path.join(sys.prefix, "lib", "libintelocl.so")
    return path if os.path.exists(path) else None


def fall_back_on_intel() -> None:
    """Only where OpenCL would otherwise have no driver, so it changes no program that works."""
    if (intel := intel_driver()) and os.environ.keys().isdisjoint(_CHOICES) and not _has_driver():
        os.environ["OCL_ICD_VENDORS"] = intel


def installed_gpu() -> str | None:
    """By files alone: to ask a GPU's driver would start it."""
    for maker, device, registered in _GPUS:
        if os.path.exists(device) and glob.glob(registered, root_dir=SYSTEM_VENDORS):
            return maker
    return None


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
