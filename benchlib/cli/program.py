"""The program that `benchlib run` is given: a script, a command, a module or a string."""

from __future__ import annotations

import argparse
import os
import pkgutil
import re
import shutil
import sys
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import NamedTuple
from zipimport import zipimporter

from benchlib.model.errors import BenchlibError
from benchlib.runtime.provenance import LIBRARY, origin

_ENTRY_POINT = re.compile(rb"^from ([\w.]+) import \w+\r?\nif __name__ == .__main__.:", re.M)
"""The script that pip writes for a command."""
_RUNNERS = ("pytest", "_pytest", "coverage", "mpi4py", "IPython")
"""These run the user's code, rather than being it."""


class Program(NamedTuple):
    words: list[str]
    """What follows `python`."""
    name: str
    """What it would be imported as."""
    folder: str
    """Its `sys.path[0]`."""
    package: str | None = None
    """Where its code is, if that is installed."""
    uses_runpy: bool = False


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (SCRIPT | COMMAND | -m MODULE | -c CODE) [ARGS ...]"
    for flag, meaning in ("-m", "a module"), ("-c", "a string"):
        parser.add_argument(
            flag, nargs=argparse.REMAINDER, help=f"run {meaning}, as python {flag} does"
        )
    parser.add_argument("script", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def chosen(arguments: argparse.Namespace) -> tuple[str, list[str]]:
    """The flag, which is "--" for a script, and the words that follow it."""
    flag = "-m" if arguments.m is not None else "-c" if arguments.c is not None else "--"
    words = [*(arguments.m or arguments.c or ()), *arguments.script]
    if [flag] == words[:1] == ["--"]:
        del words[0]
    if not words:
        raise BenchlibError("give a script, a command, -m and a module, or -c and code")
    return flag, words


def find(flag: str, words: list[str]) -> Program:
    if flag == "-c":
        return Program([flag, *words], "__main__", "")
    if flag == "-m":
        return Program([flag, *words], words[0], os.getcwd(), _installed_at(words[0]), True)
    return _script(words)


def _script(words: list[str]) -> Program:
    """A file, a folder or a zip file; else a command on PATH."""
    if not os.path.exists(words[0]) and (command := shutil.which(words[0])):
        words = [command, *words[1:]]
        with open(command, "rb") as stream:
            has_shebang = re.match(rb"#!.*\n?.*python", stream.read(1000))
        if not (has_shebang or command.lower().endswith(".py") or _main_of_archive(command)):
            raise BenchlibError(f"{command} is not a Python script. Give run the script itself.")
    file = os.path.abspath(words[0])
    name = os.path.splitext(os.path.basename(file))[0]
    os.stat(words[0])
    words = ["--", *words] if words[0].startswith("-") else words
    if not os.path.isfile(file) or pkgutil.get_importer(file) is not None:  # Or it is a pipe.
        return Program(words, name, file, _package_run_by(_main_of_archive(file)), uses_runpy=True)
    with open(file, "rb") as stream:
        package = _package_run_by(stream.read())
    return Program(words, name, os.path.dirname(os.path.realpath(file)), package)


def _main_of_archive(file: str) -> bytes:
    """On Windows, a command that pip writes is an .exe that is also a zip file with its script."""
    with suppress(ImportError, OSError):
        return zipimporter(file).get_data("__main__.py")
    return b""


def _package_run_by(script: bytes) -> str | None:
    entry_point = _ENTRY_POINT.search(script)
    return _installed_at(entry_point[1].decode()) if entry_point else None


def _installed_at(module: str) -> str | None:
    """The package or the file that is installed under this name, without importing it."""
    spec = PathFinder.find_spec(module.partition(".")[0], sys.path[1:])
    if spec is None or spec.origin is None or origin(spec.origin) != LIBRARY:
        return None
    if spec.name in _RUNNERS:
        return None
    return os.path.dirname(spec.origin) if spec.submodule_search_locations else spec.origin
