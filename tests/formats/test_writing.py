import errno
import gzip
import os
import stat

import pytest

from benchlib.analysis.compare.merge import merge
from benchlib.formats.reading import loads
from benchlib.formats.writing import check_writable, write, write_atomically
from benchlib.model.errors import BenchlibError
from tests.formats.samples import SAVED
from tests.schedules import PIPELINE
from tests.support import IS_WINDOWS, needs_links, needs_unix, python

WRITE = "import sys; from benchlib.formats.writing import write_atomically as write\n"


@pytest.fixture
def old(tmp_path):
    (tmp_path / "run.json").write_bytes(b"old")
    return tmp_path / "run.json"


@pytest.mark.parametrize(
    ("name", "mark"),
    {
        "run.json": '"format":"benchlib"',
        "run.prof": '"format":"benchlib"',
        "run.json.gz": '"format":"benchlib"',
        "RUN.HTML": "</html>",
        "run.svg": "</svg>",
        "run.csv": "account,kind,name",
        "run.csv.gz": "account,kind,name",
        "run.folded": "blur;step ",
        "run.trace.json": "traceEvents",
        "run.futhark.json": '"provenance"',
        "run.tsv": "transfers\t0\t",
    }.items(),
)
def test_the_extension_picks_the_format(tmp_path, name, mark):
    write(loads(SAVED), tmp_path / name)
    data = (tmp_path / name).read_bytes()
    assert mark in (gzip.decompress(data) if name.endswith(".gz") else data).decode()


def test_a_given_format_overrules_the_extension_and_takes_options(old):
    write(PIPELINE, old, "cf4ocl", separator=",")
    assert old.read_text().startswith("comms,0,40,copy in\n")


def test_a_refused_format_leaves_the_old_file(old):
    with pytest.raises(BenchlibError, match="there is no format 'pdf'; choose from html"):
        write(PIPELINE, old, "pdf")
    with pytest.raises(BenchlibError, match="this is a merged run"):
        write(merge([PIPELINE, loads(SAVED)]), old, "futhark")
    assert old.read_bytes() == b"old"


@needs_unix("limit on the size of files")
def test_a_write_that_runs_out_of_room_leaves_the_old_file_and_nothing_else(old):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    result = python("-c", WRITE + limit + "write(sys.argv[1], bytes(1000))", old, status=1)
    assert f"{os.strerror(errno.EFBIG)}: '{old}'" in result.stderr
    assert (old.read_bytes(), list(old.parent.iterdir())) == (b"old", [old])


def test_ctrl_c_leaves_the_old_file_and_nothing_else(old, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_atomically(old, b"new")
    assert (old.read_bytes(), list(old.parent.iterdir())) == (b"old", [old])


@needs_unix("file modes")
def test_an_old_file_keeps_its_mode_and_a_new_one_follows_the_umask(old):
    new = old.with_name("n" * 255)
    old.chmod(0o600)
    umask = os.umask(0o027)
    try:
        write_atomically(old, b"new")
        write_atomically(new, b"new")
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (old, new)] == [0o600, 0o640]


@needs_links
def test_a_symlink_stays_and_its_target_changes(old):
    link = old.with_name("latest.json")
    link.symlink_to(old.name)
    write_atomically(link, b"new")
    assert link.is_symlink() and old.read_bytes() == b"new"


@needs_unix("FIFOs")
def test_a_fifo_is_written_to(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    check_writable(fifo)
    with open(os.open(fifo, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(fifo, b"new")
        assert reader.read() == b"new"
    assert fifo.is_fifo()


def test_stdout_keeps_its_order_also_when_it_is_a_file(old):
    redirect = "import os; file = open(sys.argv[1], 'r+b'); os.dup2(file.fileno(), 1)\n"
    python("-c", WRITE + redirect + "print(1); write('/dev/stdout', b'2\\n'); print(3)", old)
    assert old.read_text() == "1\n2\n3\n"


def test_checking_changes_nothing(old):
    check_writable(old)
    check_writable(old.with_name("new.json"))
    assert (old.read_bytes(), list(old.parent.iterdir())) == (b"old", [old])


@pytest.mark.parametrize(
    ("name", "error"),
    {
        "missing/run.json": FileNotFoundError,
        "missing/": FileNotFoundError,
        "run.json/run.json": FileNotFoundError if IS_WINDOWS else NotADirectoryError,
        ".": IsADirectoryError,
    }.items(),
)
def test_a_path_that_cannot_be_written_is_named(old, name, error):
    path = f"{old.parent}/{name}"
    for attempt in (check_writable, lambda path: write_atomically(path, b"new")):
        with pytest.raises(error) as raised:
            attempt(path)
        assert raised.value.filename == path
