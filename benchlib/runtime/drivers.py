"""The drivers that are installed. The wheel of the `intel` extra's registers a wrong path."""

from __future__ import annotations

import glob
import os
import re
import sys
from contextlib import suppress
from importlib import import_module

from benchlib.runtime.windows import IS_WINDOWS

SYSTEM_VENDORS = "/etc/OpenCL/vendors"
WINDOWS_VENDORS = r"SOFTWARE\Khronos\OpenCL\Vendors"
CHOICE = "OCL_ICD_FILENAMES" if IS_WINDOWS else "OCL_ICD_VENDORS"
"""The variable that can name a driver's library. On Windows, an administrator's is ignored."""

_INTEL = ("Library", "bin", "intelocl64.dll") if IS_WINDOWS else ("lib", "libintelocl.so")
_WINDOWS_CLASSES = r"SYSTEM\CurrentControlSet\Control\Class"
_DISPLAYS = "{4d36e968-e325-11ce-bfc1-08002be10318}"
_SOFTWARE_COMPONENTS = "{5c4c3332-344d-483c-8739-259e934c9cc8}"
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
    path = os.path.join(sys.prefix, *_INTEL)
    return path if os.path.exists(path) else None


def fall_back_on_intel() -> None:
    """Only where OpenCL would otherwise have no driver, so it changes no program that works."""
    if (intel := intel_driver()) and os.environ.keys().isdisjoint(_CHOICES) and not _has_driver():
        os.environ[CHOICE] = intel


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

    if IS_WINDOWS:
        return _has_driver_on_windows()
    folders = [Path(SYSTEM_VENDORS), Path(sys.prefix, "etc", "OpenCL", "vendors")]
    if (pyopencl := find_spec("pyopencl")) and pyopencl.origin:
        folders.append(Path(pyopencl.origin).with_name(".libs"))
    try:
        entries = [entry.read_bytes().strip() for f in folders for entry in f.glob("*.icd")]
    except OSError:
        return True
    return any(entry and (not os.path.isabs(entry) or os.path.exists(entry)) for entry in entries)


def _has_driver_on_windows() -> bool:
    """The loader looks in its own key, in those of devices, and for Microsoft's layer on D3D12."""
    winreg = import_module("winreg")
    machine = winreg.HKEY_LOCAL_MACHINE
    with suppress(OSError), winreg.OpenKey(machine, WINDOWS_VENDORS) as vendors:
        for index in range(winreg.QueryInfoKey(vendors)[1]):
            library, is_off, _ = winreg.EnumValue(vendors, index)
            if not is_off and (not os.path.isabs(library) or os.path.exists(library)):
                return True
    for kind in _DISPLAYS, _SOFTWARE_COMPONENTS:
        with suppress(OSError), winreg.OpenKey(machine, rf"{_WINDOWS_CLASSES}\{kind}") as devices:
            for index in range(winreg.QueryInfoKey(devices)[0]):
                with (
                    suppress(OSError),
                    winreg.OpenKey(devices, winreg.EnumKey(devices, index)) as key,
                ):
                    return bool(winreg.QueryValueEx(key, "OpenCLDriverName"))
    packages = os.path.expandvars(r"%LOCALAPPDATA%\Packages")
    return bool(glob.glob("Microsoft.D3DMappingLayers_*", root_dir=packages))
