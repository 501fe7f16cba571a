import os

import pytest

from benchlib.analysis.compare.merge import merge
from benchlib.cli import inputs, main
from benchlib.formats.reading import load
from benchlib.formats.writing import write
from tests.runs import account, kernel, run


@pytest.fixture(params=[1, 2], ids=["one core", "two cores"])
def files(request, tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "FILES_A_PROCESS", 1)
    monkeypatch.setattr(os, "cpu_count", lambda: request.param)
    monkeypatch.chdir(tmp_path)
    for rank in range(3):
        write(run(account("a", [rank + 1], kernel("k", [5])), rank=rank), f"{rank}.json")
    return ["0.json", "1.json", "2.json"]


def test_merged_files_merge_again_to_the_same_result(files):
    assert main(["merge", "2.json", "0.json", "-o", "part.json.gz"]) == 0
    assert main(["merge", "1.json", "part.json.gz", "-o", "all.json"]) == 0
    assert load("all.json") == merge(map(load, files))
    assert load("all.json")["a"].self_ns == 6


@pytest.mark.parametrize("twice", ["0.json", "1.json"])
def test_a_recording_given_twice_is_named_by_both_its_files(files, tmp_path, capsys, twice):
    write(load(twice), "copy.json")
    assert main(["merge", *files, "copy.json", "-o", "all.json"]) == 2
    assert f"{twice} and copy.json hold the same recording" in capsys.readouterr().err
    assert not (tmp_path / "all.json").exists()


def test_a_damaged_file_among_many_is_named_and_the_old_output_stays(files, tmp_path, capsys):
    (tmp_path / "1.json").write_bytes((tmp_path / "1.json").read_bytes()[:-40])
    (tmp_path / "all.json").write_text("earlier")
    assert main(["merge", *files, "-o", "all.json"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("benchlib: 1.json: ")
    assert (tmp_path / "all.json").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 4
