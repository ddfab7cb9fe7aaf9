"""The docs' links lead somewhere, and the options and files that they name exist.

`scripts/rehearse` runs their examples, and `scripts/reference.py --check` holds the reference.
"""

import re

from support.tools import ROOT

GUIDES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
REFERENCE = list(ROOT.glob("docs/reference/*.md"))


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    headings = {page: anchors(page) for page in GUIDES + REFERENCE}
    broken = []
    for page in headings:
        for file, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose(page)):
            target = (page.parent / file).resolve() if file else page
            if not target.exists() or (anchor and anchor not in headings[target]):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_every_option_that_a_guide_names_is_in_the_reference():
    option = re.compile(r"(?<=[ `])--[a-z][a-z-]*")
    known = set(option.findall((ROOT / "docs/reference/commands.md").read_text("utf-8")))
    named = {name for page in GUIDES for name in option.findall(prose(page))}
    assert named - known == {"--prefix"}  # That one is npm's.


def test_every_source_file_that_a_guide_names_exists():
    path = re.compile(r"`((?:api|contracts|ledger|pipeline|scripts|tests)/[\w./]+)`")
    named = {name for page in GUIDES for name in path.findall(prose(page))}
    assert len(named) > 10
    assert {name for name in named if not (ROOT / name).exists()} == set()
