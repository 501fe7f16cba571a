"""Runs the manual: a page's Python blocks in order, after the set-up that the guide opens with."""

import re

import pytest

from tests.support import REPOSITORY, python

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", list(filter(blocks, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(context, tmp_path, page):
    setup = [] if page.name == "guide.md" else blocks(REPOSITORY / "docs/guide.md")[:2]
    (tmp_path / "page.py").write_text("\n".join(setup + blocks(page)), encoding="utf-8")
    python("-W", "error::RuntimeWarning", "page.py", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
