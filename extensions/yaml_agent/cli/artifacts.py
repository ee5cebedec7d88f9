"""The `generate` command. It writes five files that describe an agent. The agent never reads them."""

import re
from collections.abc import Iterator
from pathlib import Path

from extensions.yaml_agent import COMMAND
from extensions.yaml_agent.agent import prompts
from extensions.yaml_agent.agent.loading import Definition
from extensions.yaml_agent.agent.pipeline import GUARDRAIL_RETRIES
from extensions.yaml_agent.agent.providers import choose, choose_judge
from extensions.yaml_agent.spec.documents import to_yaml
from extensions.yaml_agent.storage.registry import Registry
from extensions.yaml_agent.tools.catalog import declarations_for
from functions.text import digest, write_atomically
from runtime.arguments import json_schema
from runtime.settings import Settings

# The mark is a hash of the rest of the file. If it still matches, nobody has edited the file.
# The wording must not change, or the files that users have already generated would look edited.
STAMP = "Generated from agent.yaml, which alone decides what the agent does. Mark: {mark}"
KEPT = (
    "has been edited, or we did not write it. Only agent.yaml changes the agent. For a new copy, delete it."
)


def generate(agent: Definition, registry: Registry) -> Iterator[str]:
    """Write each file, and yield a line that says what happened to it."""
    for name, body in _artifacts(agent, registry).items():
        path = agent.folder / name
        if path.is_symlink() or (path.exists() and not _is_untouched(path)):
            yield f"kept {name}: it {KEPT}"
        else:
            write_atomically(path, _stamped(path, body).encode())
            yield f"wrote {name}"


def _stamped(path: Path, body: str) -> str:
    stamp = STAMP.format(mark=digest(body.encode())[:16])
    return f"<!-- {stamp} -->\n{body}" if path.suffix == ".md" else f"# {stamp}\n{body}"


def _is_untouched(path: Path) -> bool:
    """Different line ends do not count as an edit, because git changes them on Windows."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    return text == _stamped(path, text.partition("\n")[2])


def _artifacts(agent: Definition, registry: Registry) -> dict[str, str]:
    spec, no_overrides = agent.spec, Settings({})
    tools = [
        {"name": tool.name, "description": tool.description, "input_schema": json_schema(tool)}
        for tool in declarations_for(spec, registry.declarations())
    ]
    runtime = {
        "name": agent.name,
        "deployment": vars(choose(spec.deployment, no_overrides))
        | {"fallback_model": spec.deployment.fallback_model},
        "workflow": spec.workflow.model_dump() | {"max_total_cycles": spec.workflow.total_cycles},
        "memory": spec.memory.model_dump(),
        "access": spec.access.model_dump(),
        "guardrails": spec.guardrails.model_dump() | {"retries": GUARDRAIL_RETRIES},
    }
    judging = {"judge": vars(choose_judge(spec, no_overrides)), "criteria": spec.eval.criteria}
    bodies = {
        "system_prompt.md": prompts.system_prompt(agent) + "\n",
        "runtime.yaml": to_yaml(runtime),
        "tools.yaml": to_yaml({"tools": tools}),
        "eval.yaml": to_yaml(judging),
        "README.md": _readme(agent, [f"`{tool['name']}`: {tool['description']}" for tool in tools]),
    }
    return {name: re.sub(r"\r\n?", "\n", body) for name, body in bodies.items()}


def _readme(agent: Definition, tools: list[str]) -> str:
    spec, choice = agent.spec, choose(agent.spec.deployment, Settings({}))
    lists = {"Tools": tools, "It must": spec.must_rules, "It must not": spec.guardrails.must_not}
    sections = [f"# {agent.name}", spec.description, f"It runs on `{choice.model}` ({choice.provider})."]
    for heading, items in lists.items():
        if items:
            sections += [f"## {heading}", "\n".join("- " + item.replace("\n", "\n  ") for item in items)]
    uses = ['run --input "Hello" --mode pretty', "serve", "mcp", "telegram --allow-chat ID", "eval"]
    commands = "\n".join(f"{COMMAND} {use} --agent-dir ." for use in uses)
    sections += ["## Running it", "From this folder:", f"```sh\n{commands}\n```"]
    return "\n\n".join(filter(None, sections)) + "\n"
