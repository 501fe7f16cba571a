import gc
import gzip
import json
import os
import sys
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchlib import analysis
from benchlib.analysis.compare.diff import diff
from benchlib.analysis.compare.merge import merge
from benchlib.formats import writing
from benchlib.formats.reading import load, loads
from benchlib.model.errors import BenchlibError, FormatError
from benchlib.peers import agda, untrusted
from benchlib.peers import aparapi as launches
from benchlib.peers import cf4ocl as queues
from tests.formats import samples
from tests.schedules import PIPELINE
from tests.support import needs_unix, python

each_sample = pytest.mark.parametrize("text", samples.ALL.values(), ids=samples.ALL)


@pytest.fixture
def loaded(tmp_path):
    def load_bytes(data):
        (tmp_path / "run").write_bytes(data)
        return load(tmp_path / "run")

    return load_bytes


@each_sample
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_format_encoding_and_compression_are_told_by_content(loaded, text, encoding, pack):
    assert loaded(pack(text.replace("\n", "\r\n").encode(encoding))) == loads(text)


@needs_unix("/dev/fd")
def test_a_pipe_is_read():
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb") as pipe:
            pipe.write(gzip.compress(samples.CF4OCL.encode()))
        assert load(f"/dev/fd/{reader}") == loads(samples.CF4OCL)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b" \n", "the file is empty"),
        (b"print('hello')\n", "not a saved run, a cf4ocl export or a Futhark report"),
        (b'{"traceEvents": []}', "not a saved run"),
        (b"[1, 2, 3, 4]", "not a saved run"),
        (b"\x89PNG\r\n", "line 1 is not UTF-8 or UTF-16 text"),
        (samples.CF4OCL.encode("latin-1"), "line 2 is not UTF-8"),
        (
            b'{"format": "benchlib",\n "version": 1, "acc',
            "line 2, column 16: the JSON is cut short",
        ),
        (b'{"memory": {},}', "the JSON is damaged"),
        (b'{"format": "benchlib", "version": 2}', "saved by a newer benchlib, in version 2"),
        (gzip.compress(b"{}")[:-5], "the gzip data is cut short"),
        (gzip.compress(b"{}")[:-8] + bytes(8), "the gzip data is damaged"),
        (b'{"memory": ' + b"[" * 1_000_000, "nests too deeply"),
    ],
    ids=range(12),
)
def test_a_bad_file_gives_one_line_with_its_name_and_the_cause(loaded, tmp_path, data, cause):
    with pytest.raises(FormatError) as error:
        loaded(data)
    (line,) = str(error.value).splitlines()
    assert line.startswith(f"{tmp_path / 'run'}: ")
    assert cause in line
    assert gc.isenabled()


@pytest.mark.parametrize("stray", ["Chose device 0", "step 1, 20, 30, done", "[1, 2]", "{'n': 1}"])
@pytest.mark.parametrize(("end", "line"), [("\n", 2), ("\r\n\r\n", 3), ("", 1)])
def test_a_programs_output_before_a_saved_run_is_named(stray, end, line):
    with pytest.raises(FormatError) as error:
        loads(stray + end + writing.dumps(PIPELINE, "json"))
    assert str(error.value) == (
        f"the saved run starts on line {line}, after other text: {stray!r}. Remove that text."
    )


@pytest.mark.parametrize("name", ["saved", "futhark", "bench"])
def test_text_before_or_after_any_json_is_named(name):
    with pytest.raises(FormatError, match="starts on line 2, after other text: 'Compiling'"):
        loads(f"Compiling\n{samples.ALL[name]}")
    with pytest.raises(FormatError, match="the JSON is followed by other text: 'Done'"):
        loads(f"{samples.ALL[name]}\nDone\n")


def test_a_flood_of_empty_objects_is_refused_before_it_is_parsed(loaded, monkeypatch):
    monkeypatch.setattr(untrusted, "MAX_CONTAINERS", 1000)
    with pytest.raises(FormatError, match="more lists and objects than the limit of 1,000"):
        loaded(b'{"memory": [' + b"{}," * 1000 + b"unparsed")


SHORT_OF_MEMORY = """
import resource, sys
import benchlib.cli.show
from benchlib.cli import main
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (100 << 20),) * 2)
sys.exit(main(["show", sys.argv[1]]))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_a_file_that_exhausts_memory_gets_one_line(tmp_path):
    (file := tmp_path / "run.json.gz").write_bytes(gzip.compress(b"[" + b"{}," * 5_000_000))
    said = python("-c", SHORT_OF_MEMORY, file, status=2).stderr
    assert said == f"benchlib: {file}: too large for the memory that is free\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_limit_on_size_holds_after_decompression(loaded, monkeypatch, pack):
    monkeypatch.setattr(untrusted, "MAX_BYTES", 1 << 20)
    with pytest.raises(FormatError, match="larger than the limit of 1 MiB"):
        loaded(pack(samples.FUTHARK.encode() + b" " * (1 << 20)))


def survives(text):
    """It is refused with our own error, or else everything that takes a snapshot can take it."""
    try:
        snapshot = loads(text)
    except FormatError as error:
        assert len(str(error).splitlines()) == 1
        return
    assert loads(writing.dumps(snapshot, "json")) == snapshot
    for view in (str, agda.view, launches.view, analysis.instants, analysis.findings):
        view(snapshot)
    queues.view(snapshot, analysis.aggregates(snapshot).values(), analysis.overlaps(snapshot))
    analysis.profile_summary(snapshot).format_report()
    str(diff(snapshot, snapshot))
    str(merge([snapshot, PIPELINE]))
    for format in writing.FORMATS:
        with suppress(BenchlibError):
            writing.dumps(snapshot, format)


def places(value):
    """Every (container, key) in a JSON document."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


STRANGE = [None, True, -1, 0, 1, 2**63, 2**191, 10**400, 0.5, float("nan"), "", "a/b", "{", [], {}]


@pytest.mark.parametrize("name", ["saved", "futhark", "bench"])
@settings(max_examples=150)
@given(st.randoms(use_true_random=True))
def test_a_changed_or_missing_value_gives_a_result_or_our_error(name, random):
    document = json.loads(samples.ALL[name])
    container, key = random.choice(list(places(document)))
    if random.random() < 0.15:
        del container[key]
    else:
        container[key] = random.choice(STRANGE)
    survives(json.dumps(document))


@each_sample
@settings(max_examples=60)
@given(st.randoms(use_true_random=True), st.text('\t\n\r ,."\\-[]{}:09e\x00é', max_size=3))
def test_damaged_text_gives_a_result_or_our_error(text, random, insert):
    at = random.randrange(len(text))
    survives(text[:at] + insert + text[at + random.choice([0, 1, 3, len(text)]) :])
