"""What the docs say of the project as a whole."""

import ast
import re

import pytest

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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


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
