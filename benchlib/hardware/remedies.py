"""What to tell the user about a device that fails its trial, or where there is none."""

import os

from benchlib.runtime.drivers import WINDOWS_VENDORS, intel_driver
from benchlib.runtime.windows import IS_WINDOWS

_INSTALL = (
    "Install your GPU's driver, or one for the CPU: on x86-64, benchlib's `intel` extra; "
    "on Debian and Ubuntu, pocl-opencl-icd; with conda, conda-forge's pocl."
)
_REGISTER = (
    "Intel's runtime is installed, but not registered. Set OCL_ICD_FILENAMES to its path. OpenCL "
    'ignores that for an administrator, who can run: reg add HKLM\\{} /f /t REG_DWORD /d 0 /v "{}"'
)


def gist(failure: object) -> str:
    """One line of a failure. A compiler's first error says more than the status that follows."""
    lines = [line.strip() for line in str(failure).splitlines()]
    telling = (line for sign in ("error: ", " failed: ") for line in lines if sign in line)
    return next(telling, lines[-1])


def remedy(failure: str) -> str:
    if "unknown target CPU" in failure:
        return f"This PoCL is older than the processor. {advice_for_no_device()}"
    return "Update this driver, or choose another device with PYOPENCL_CTX."


def advice_for_no_device() -> str:
    intel = intel_driver()
    if IS_WINDOWS:
        return _REGISTER.format(WINDOWS_VENDORS, intel) if intel else _INSTALL
    if intel and os.environ.get("OCL_ICD_VENDORS") != intel:
        return f"Intel's runtime is installed, but not registered: export OCL_ICD_VENDORS={intel}"
    if (chosen := os.environ.get("OCL_ICD_VENDORS")) and chosen != intel:
        return f"Only drivers in OCL_ICD_VENDORS={chosen} are tried. Unset it, or correct it."
    return _INSTALL
