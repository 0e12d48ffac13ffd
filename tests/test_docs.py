"""Every Python example and every `cagpu` command in the manual runs, a page at a time."""

import re
import shlex

import pytest

import cagpu as ca
from cagpu.cli import main
from cagpu.rules.lowering import lower
from tests import reference
from tests.processes import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)(?: title=(\S+))?\n(.*?)^```", page.read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, title, code in blocks(page):
        if title:
            (tmp_path / title).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language == "sh":
            for line in re.findall(r"^cagpu (.*)", code, re.M):
                assert main(shlex.split(line, comments=True)) == 0, line


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CONTRIBUTING.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_matches_the_code():
    assert reference.PAGE.read_text() == reference.reference(), "run python -m tests.reference"


def test_the_architecture_shows_the_program_of_life():
    page = ROOT / "docs" / "architecture.md"
    (listing,) = (code for _, _, code in blocks(page) if code.startswith("v0"))
    shown = [line.partition("#")[0].strip() for line in listing.splitlines()]
    assert shown == str(lower([ca.rule("life").update], "rows").program).splitlines()
