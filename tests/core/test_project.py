"""What the docs say of the project as a whole."""

import ast
import inspect
import re
import sys

import pytest

from main import run_agent
from runtime.cli.options import core_parser

from helpers import ROOT

LAYERS = [
    "config",
    "prompts",
    "sandbox",
    "functions",
    "runtime",
    "call_function",
    "main",
    "extensions",
    "course",
]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_imports_point_one_way(layer):
    for path in [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]:
        for imported in imports_of(path):
            assert imported[0] not in LAYERS[LAYERS.index(layer) + 1 :], path
            if imported[0] == "extensions":
                assert imported[1] in ("common", path.relative_to(ROOT).parts[1]), path


@pytest.mark.parametrize("layer", LAYERS[:-2])
def test_the_core_imports_only_its_two_libraries(layer):
    # httpx2 and pydantic come with the SDK. pytest is imported only inside the project's own test run.
    allowed = {"google", "dotenv", "httpx2", "pydantic", "pytest", *LAYERS, *sys.stdlib_module_names}
    for path in [*ROOT.glob(f"{layer}.py"), *ROOT.glob(f"{layer}/**/*.py")]:
        assert {imported[0] for imported in imports_of(path)} <= allowed, path


def test_only_the_command_line_uses_the_command_lines_code():
    for path in ROOT.glob("runtime/**/*.py"):
        if path.parent.name != "cli":
            assert not any(imported[:2] == ["runtime", "cli"] for imported in imports_of(path)), path


def test_the_readme_shows_the_real_loop_on_its_first_two_screens():
    top = "".join((ROOT / "README.md").read_text().splitlines(keepends=True)[:50])
    assert inspect.getsource(run_agent) in top


def test_the_map_of_folders_names_real_ones():
    table = (ROOT / "CONTRIBUTING.md").read_text().split("## Imports")[0]
    for row in re.findall(r"(?m)^\| (`.*?) \|", table):
        assert all((ROOT / name).exists() for name in re.findall(r"`(.*?)`", row)), row


def test_the_reference_lists_every_flag():
    parser = core_parser()
    for flag in set(re.findall(r"--[a-z-]+", parser.format_usage())):
        assert f"`{flag}" in (ROOT / "docs/reference.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    text = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", linked.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
