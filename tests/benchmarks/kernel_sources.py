"""The reader of OpenCL C on other projects' kernels: `kernel_sources FOLDER...`. It needs clang."""

import sys
import time
from collections import Counter
from pathlib import Path

from benchlib.opencl_c.effects import effects_of
from benchlib.opencl_c.preprocessor import readings
from benchlib.opencl_c.syntax import Parser
from benchlib.opencl_c.tokens import Unreadable
from tests.opencl_c.clang import accepts, preprocessed


def outcomes(file):
    source, options = file.read_text(errors="replace"), f"-I {file.parent}"
    if (expected := preprocessed(source, options)) is None:
        yield "files that clang cannot preprocess by themselves"
        return
    try:
        found = [t for t in readings(source, options) if [each.text for each in t] == expected]
    except Unreadable as error:
        print(file, error)
        yield "files that are refused"
        return
    yield f"files that {'are as' if found else 'differ from'} clang's"
    if not found:
        print(file, "differs")
    elif accepts(source, options):
        yield from kernels(file, found[0])


def kernels(file, tokens):
    try:
        program = Parser(tokens).program()
    except Unreadable as error:
        print(file, error)
        yield "valid files that are not parsed"
        return
    for name in (name for name, each in program.functions.items() if each and each.is_kernel):
        began = time.process_time()
        try:
            uses = effects_of(program, name).uses
        except Unreadable as error:
            print(file, name, error)
            yield "kernels whose effects are unknown"
        else:
            yield "kernels whose effects are known"
            if all(use.element_bytes for use in uses if use.writes):
                yield "kernels that write only their own elements"
        if (took_s := time.process_time() - began) > 0.2:
            print(file, name, f"takes {took_s:.1f} s")


if __name__ == "__main__":
    files = sorted(file for folder in sys.argv[1:] for file in Path(folder).rglob("*.cl"))
    for outcome, count in sorted(Counter(o for file in files for o in outcomes(file)).items()):
        print(f"{count:5} {outcome}")
