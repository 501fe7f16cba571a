"""An error inside benchlib costs only one part of the report, which says so."""

import operator
import signal

import attrs
import pytest

from benchlib import BenchlibWarning
from benchlib.analysis import advice
from benchlib.analysis.advisor import ranking, rule
from benchlib.analysis.compare.merge import merge
from benchlib.analysis.critical_path import graph
from benchlib.analysis.critical_path.replay import Replay
from benchlib.analysis.family import ready_to_merge
from benchlib.render.html import page
from tests.advice.simulated import Program
from tests.advice.test_findings import said

BROKEN = operator.attrgetter("missing")
"""It raises from no frame of the test's, as a fault of benchlib's own does."""


def program():
    program = Program()
    program.launch(1, "narrow", 100, local=(1,))
    program.download(2, 50)
    program.work(3, 60)
    return program.snapshot()


def test_an_error_in_one_rule_costs_only_its_advice(monkeypatch):
    assert [each.kind for each in advice(program())] == ["work groups", "transfer"]
    monkeypatch.setattr(rule.load("work_groups"), "suggest", BROKEN)
    sentence = "This report lacks advice on work groups, after an error in benchlib (AttributeError"
    assert sentence in said(program()) and sentence in page(program())
    assert "narrow 1 100.0 ms" in said(program()) and "Bound by kernels" in said(program())
    with pytest.warns(BenchlibWarning, match="lacks advice on work groups"):
        assert [each.kind for each in advice(program())] == ["kernel", "transfer"]


def test_so_does_an_error_in_its_replay_or_its_import(monkeypatch):
    monkeypatch.setattr(Replay, "remove_lines", BROKEN)
    monkeypatch.setattr(ranking, "RULES", ["absent", *rule.RULES])
    text = said(program())
    assert "lacks the host's costly lines" in text and "lacks advice on absent" in text
    assert "1. narrow" in text and "2. 1 download" in text


def test_without_a_graph_the_tables_stay(monkeypatch):
    monkeypatch.setattr(graph, "build", BROKEN)
    text = said(program())
    assert "narrow 1 100.0 ms" in text and text.count("This report lacks") == 1


def test_a_merged_report_says_what_a_process_lacked(monkeypatch):
    def process(id):
        snapshot = program()
        return attrs.evolve(snapshot, processes=(attrs.evolve(snapshot.processes[0], id=id),))

    with monkeypatch.context() as patch:
        patch.setattr(rule.load("transfer"), "suggest", BROKEN)
        both = [ready_to_merge(process(id)) for id in "pq"]
    assert said(merge(both)).count("lacks advice on transfer") == 1


def test_an_exception_of_the_program_s_signal_handler_is_no_fault_of_a_rule(monkeypatch):
    def time_out(number, frame):
        raise TimeoutError

    monkeypatch.setattr(
        rule.load("drift"), "suggest", lambda _: signal.raise_signal(signal.SIGTERM)
    )
    before = signal.signal(signal.SIGTERM, time_out)
    try:
        with pytest.raises(TimeoutError):
            advice(program())
    finally:
        signal.signal(signal.SIGTERM, before)
