"""The manual's links lead somewhere, and it keeps up with the commands."""

import re
from pathlib import Path

import click
import pytest

from hdedge.cli.main import COMMANDS, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
MANUAL = "\n".join(page.read_text(encoding="utf-8") for page in PAGES)
SOURCE_FOLDERS = "benchmarks cli common examples export firmware_bridge runtime sim tests train workflows".split()  # noqa: SIM905
LEFT_TO_HELP = {"--calls"}


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors_of(page):
    headings = re.findall(r"^#+ (.+)", prose_of(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def options_of(name):
    command = main.get_command(click.Context(main), name)
    return {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose_of(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose_of(PAGES[0])] == []


def test_pages_that_the_source_cites_exist():
    files = [path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*")]
    sources = [path.read_text(encoding="utf-8") for path in files if path.suffix in (".py", ".c", ".h", ".cpp")]
    cited = {page for source in sources for page in re.findall(r"docs/[\w-]+\.md", source)}
    assert cited
    assert [page for page in cited if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_and_option_is_mentioned(name):
    assert f"`{name}`" in prose_of(ROOT / "docs" / "commands.md")
    assert options_of(name) - set(re.findall(r"--[\w-]+", MANUAL)) - LEFT_TO_HELP == set()


def test_examples_use_only_options_that_exist():
    examples = re.findall(rf"hdedge ({'|'.join(COMMANDS)}) ([^`\n]*)", MANUAL)
    assert examples
    for name, arguments in examples:
        assert set(re.findall(r"--[\w-]+", arguments)) <= options_of(name), f"hdedge {name} {arguments}"
