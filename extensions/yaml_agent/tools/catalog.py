"""What the model is told about each built-in tool. Toolbox has their functions."""

from collections.abc import Mapping
from typing import Any

from google.genai import types

import config
from extensions.common.declarations import argument, declare
from extensions.yaml_agent.spec.agent_file import AgentSpec, ToolUse

_DECLARATIONS = [
    declare(
        "collect_system_health",
        "Measure this machine's CPU, memory, disks, GPUs, uptime and busiest processes, and list any alerts.",
    ),
    declare(
        "read_log_tail",
        "Read the last lines of a log file.",
        path=argument("string", "The log file. Default: syslog."),
        lines=argument("integer", "How many. Default: 50."),
        filter=argument("string", "Return only the lines of the whole log that hold this text, in any case."),
        log_path=argument("string", "Another name for path."),
    ),
    declare(
        "scan_directory",
        "List a folder with sizes or, given `containing`, search its files at any depth.",
        path=argument("string", "Default: every folder that you can read."),
        containing=argument("string", "Exact text to find."),
        max_files=argument("integer", "List at most this many entries."),
        directory=argument("string", "Another name for path."),
    ),
    declare(
        "read_file",
        f"Read a text file, at most {config.MAX_CHARS} characters at a time.",
        "path",
        path=argument("string", "The file."),
        offset=argument("integer", "Character to start at. Default: 0."),
    ),
    declare(
        "write_file",
        "Create or replace a file in your working folder or, given `old_content`, edit it in place.",
        "path content",
        path=argument("string", "Relative to your working folder."),
        content=argument("string", "The new text."),
        old_content=argument("string", "Exact text that occurs once in the file. Only it is replaced."),
    ),
    declare(
        "run_bash",
        "Run a bash command in your working folder. It has python and pytest, but no network and no input.",
        "command",
        command=argument("string", "The command."),
    ),
    declare(
        "http_get",
        "Fetch a URL, and get its status and text.",
        "url",
        url=argument("string", "An http or https URL."),
        headers=argument("object", "Request headers."),
    ),
    declare(
        "send_telegram",
        "Send a notification to a Telegram chat.",
        "text",
        text=argument("string", "The message."),
        chat_id=argument("integer", "Default: the first of your chats."),
    ),
    declare(
        "send_claudio",
        "Send a notification to your first Telegram chat.",
        "message",
        message=argument("string", "The message."),
    ),
    declare(
        "search_memory",
        "Search your notes for this user, by key and value. Gives the best three.",
        "query",
        query=argument("string", "Words to look for."),
    ),
    declare(
        "save_memory",
        "Save a note for this user, to find later. It replaces any note with the same key.",
        "key value",
        key=argument("string", "A short name for it."),
        value=argument("string", "What to remember."),
    ),
    declare(
        "register_tool_file",
        "Make a Python function a tool for all agents, if its pytest tests pass. The file cannot import "
        "your other files. The function's annotated parameters become the tool's arguments.",
        "name path description",
        name=argument("string", "The tool's name."),
        path=argument("string", "The .py file that defines it."),
        test_path=argument("string", "Its test file. Default: test_ and the name of the file."),
        description=argument("string", "What the tool does, for the agents that will use it."),
        function_name=argument("string", "Default: the tool's name."),
        created_by=argument("string", "Your name, for the registry."),
    ),
    declare(
        "run_agent",
        "Give a task to another agent, and get its answer. It sees nothing of this conversation.",
        "agent_dir input",
        agent_dir=argument("string", "Which agent."),
        input=argument("string", "The task, with all that the agent needs to know."),
    ),
]
BUILT_IN = {declaration.name or "": declaration for declaration in _DECLARATIONS}
READ_ONLY = {
    "collect_system_health", "read_log_tail", "scan_directory", "read_file", "http_get", "search_memory",
}  # fmt: skip
MESSENGERS = {"send_telegram", "send_claudio", "run_agent"}
NEEDS = {  # the key that says what a tool may reach
    **dict.fromkeys(("read_log_tail", "scan_directory", "read_file"), "access.read or access.workdir"),
    **dict.fromkeys(("write_file", "run_bash", "register_tool_file"), "access.workdir"),
    "http_get": "access.hosts",
    **dict.fromkeys(("send_telegram", "send_claudio"), "access.chats"),
    "run_agent": "workflow.agents",
}
# AgentForge's names for arguments, and ours. We ignore input_schema, because annotations give the schema.
OTHER_NAMES: dict[str, dict[str, str | None]] = {
    "read_log_tail": {"log_path": "path"},
    "scan_directory": {"directory": "path"},
    "register_tool_file": {"source_path": "path", "tool_name": "name", "input_schema": None},
}


def with_our_names(tool: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    renamed: dict[str, Any] = {}
    for name, value in arguments.items():
        ours = OTHER_NAMES.get(tool, {}).get(name, name)
        if ours and not renamed.get(ours):  # a small model may send both names, and leave one empty
            renamed[ours] = value
    return renamed


def declarations_for(
    spec: AgentSpec, registered: Mapping[str, types.FunctionDeclaration]
) -> list[types.FunctionDeclaration]:
    """Return the file's tools. Workers add run_agent, and register_tool_file adds every registered tool."""
    uses = {use.name: use for use in spec.tools}
    implied = ["run_agent"] if spec.workflow.agents else []
    implied += list(registered) if "register_tool_file" in uses else []
    uses |= {name: ToolUse(name=name) for name in implied if name not in uses}
    known = {**registered, **BUILT_IN}
    return [_with_changes(known[name], use, spec) for name, use in uses.items() if name in known]


def _with_changes(own: types.FunctionDeclaration, use: ToolUse, spec: AgentSpec) -> types.FunctionDeclaration:
    """Apply the description, the hints and the schema that the file gives for this tool."""
    hints = {
        "When to use": use.when_to_use,
        "When not to use": use.when_not_to_use,
        "Returns": use.output_schema,
        "Category": use.category,
        "Status": use.status,
    }
    lines = [use.description or own.description or ""]
    lines += [f"{label}: {hint}" for label, hint in hints.items() if hint]
    schema: Any = use.input_schema or own.parameters_json_schema
    if use.name == "run_agent":
        workers = spec.workflow.agents
        lines += [f"- {worker.agent_dir}: {worker.description or worker.name}" for worker in workers]
        choice = {"type": "string", "enum": [worker.agent_dir for worker in workers]}
        schema = {**schema, "properties": {**schema["properties"], "agent_dir": choice}}
    return types.FunctionDeclaration(
        name=use.name, description="\n".join(lines), parameters_json_schema=schema
    )
