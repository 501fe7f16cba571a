"""A kernel's page, in a real browser."""

import json

import numpy as np
import pytest

from benchlib.cli import main
from benchlib.explaining.roofline import flops_of
from tests.pictures import chromium, opened

MARKUP = "</code></td><script>alert(1)</script>"
SOURCE = (
    f"""
kernel void k(global const float *a, global float *b)  // {MARKUP}
{{
    int i = get_global_id(0);
    b[i] = 2 * a[i + 1];
}}
"""
    + "// More.\n" * 30
)


def test_arithmetic_is_counted_by_its_type_and_its_lanes(traced):
    source = """kernel void k(global float4 *a, global float *b) {
        int i = get_global_id(0);
        for (int turn = 0; turn < 5; turn++) a[i] += a[i] * 2;
        if (i % 2) b[i] = mad(b[i], b[i], -vload2(i + 1, (global float *)a).x) < 1;
    }"""
    case = traced(source, (8,), (4,), np.ones(32, "f"), np.ones(8, "f"))
    assert +flops_of(case) == {"float": 8 * 5 * 2 * 4 + 4 * 2}


@pytest.mark.peer
def test_the_page_has_figures_findings_the_roofline_and_the_patch(launch, monkeypatch):
    monkeypatch.setattr("benchlib.explaining.pricing.NO_LIMIT", 1e9)
    folder = launch(SOURCE, (512,), (64,), np.ones(512, "f"), np.ones(512, "f"))
    said = {"sentences": [MARKUP], "difference": ["-old", f"+{MARKUP}"]}
    (folder / "result.json").write_text(json.dumps({"said": said}))
    assert main(["explain", str(folder)]) == 0
    with chromium() as browser, opened(browser, folder / "kernel.html") as tab:
        rows = [" ".join(row.split()) for row in tab.locator("#lines tr").all_inner_texts()]
        assert rows[2].endswith(MARKUP)
        assert rows[5] == "kernel.cl:5 512 2.0 kB 2.0 kB 4 B b[i] = 2 * a[i + 1];"
        assert rows[6].startswith("1. Out of bounds.")
        assert len(rows) == 11
        assert tab.locator("#answer").inner_text() == MARKUP
        assert tab.locator(".added").all_inner_texts() == [f"+{MARKUP}"]
        tab.wait_for_selector("#roofs circle")
        tab.set_viewport_size({"width": 360, "height": 640})
        assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_only_its_own_page_is_replaced_and_a_damaged_result_is_left_out(launch, capsys):
    folder = launch(SOURCE, (64,), (64,), np.ones(99, "f"), np.ones(64, "f"))
    (folder / "kernel.html").write_text("mine")
    assert main(["explain", str(folder)]) == 2
    assert ("Move it" in capsys.readouterr().err, (folder / "kernel.html").read_text()) == (
        True,
        "mine",
    )
    (folder / "kernel.html").write_text('<meta name="generator" content="benchlib">')
    (folder / "result.json").write_text('{"said": {"sentences": 3}}')
    assert main(["explain", str(folder)]) == 0
    assert "the page lacks what tune found" in capsys.readouterr().err
    assert "get_global_id" in (folder / "kernel.html").read_text(encoding="utf-8")
