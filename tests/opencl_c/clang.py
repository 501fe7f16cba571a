"""clang, as the oracle for the reader."""

import os
import shlex
import subprocess
from pathlib import Path

from benchlib.opencl_c.tokens import lines

CLANG = next(
    (file for folder in os.get_exec_path() for file in sorted(Path(folder).glob("clang-[0-9]*"))),
    None,
)


def _run(source, options, *flags):
    command = [CLANG, "-x", "cl", "-cl-std=CL1.2", *flags, *shlex.split(options), "-"]
    return subprocess.run(command, input=source, capture_output=True, text=True)


def preprocessed(source, options=""):
    """The texts of the tokens, or None after an error."""
    done = _run(source, options, "-E", "-P", "-cl-no-stdinc")
    code = (line for line in lines(done.stdout, "") if line[0].text != "#")
    return None if done.returncode else [token.text for line in code for token in line]


def accepts(source, options=""):
    return _run(source, options, "-fsyntax-only").returncode == 0
