"""A command works as in the user's own shell, and the rest of their home folder stays closed."""

import os
import subprocess
import sys
from dataclasses import replace

import pytest

pytest.importorskip("tree_sitter")

from planner_agent.support import toolbox

from extensions.planner_agent import Agent
from extensions.planner_agent.setups import make_setup

from helpers import needs_sandbox, put

pytestmark = [pytest.mark.slow, needs_sandbox]


@pytest.fixture
def home(tmp_path, monkeypatch):
    (tmp_path / "home/.local/bin").mkdir(parents=True)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    for name in [name for name in os.environ if name.startswith("GIT_")]:
        monkeypatch.delenv(name)
    return tmp_path / "home"


def program(folder, name, body):
    path = put(folder, name, f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def set_path(monkeypatch, *folders):
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, folders), os.defpath]))


def test_programs_run_however_they_were_installed(tool, home, monkeypatch):
    program(home, ".local/bin/plain", "echo 1")
    program(home, "in-home", "echo 2")
    # pipx and uv: a link to a virtual environment, whose Python is a link to a third place.
    library = put(home, ".local/share/pythons/3.13/lib/os.txt", "3\n")
    python = program(home, ".local/share/pythons/3.13/bin/python", f"cat {library}")
    script = program(home, ".local/share/tools/lint/bin/lint", f"{home}/.local/share/tools/lint/bin/python")
    script.with_name("python").symlink_to(python)
    (home / ".local/bin/lint").symlink_to(script)
    # npm: a link into node_modules.
    needed = put(home, ".npm/lib/node_modules/helper/data", "4\n")
    (home / ".local/bin/fmt").symlink_to(program(home, ".npm/lib/node_modules/fmt/cli.js", f"cat {needed}"))
    # pyenv: a shim that starts the real program.
    program(home, ".pyenv/shims/shimmed", str(program(home, ".pyenv/versions/1/bin/real", "echo 5")))
    set_path(monkeypatch, home / ".local/bin", home, home / ".pyenv/shims")
    assert tool("execute_command", command="plain; in-home; lint; fmt; shimmed") == "STDOUT:\n1\n2\n3\n4\n5\n"


@pytest.mark.parametrize("confined", [True, False])
def test_the_rest_of_the_home_folder_stays_closed(folder, home, monkeypatch, confined):
    names = ["notes", ".ssh/key", ".cargo/credentials.toml", ".local/share/keyrings/login", "lib/private"]
    secrets = [put(home, name, "hidden\n") for name in names]
    for name in ("bin/a", ".cargo/bin/cargo", ".local/bin/b"):
        program(home, name, "")
    (home / ".local/bin/not-a-program").symlink_to(secrets[1])
    # The model can make links in the project, so they must open nothing.
    secrets.append(program(home, "work/deploy", "# hidden"))
    put(folder, "bin/keep").with_name("link").symlink_to(secrets[-1])
    (folder / "tools").symlink_to(home / "work")
    folders = [home / name for name in (".", "bin", ".cargo/bin", ".local/bin")]
    set_path(monkeypatch, *folders, folder / "bin", folder / "tools")
    with toolbox(folder, replace(make_setup(folder), confined=confined)) as tool:
        told = tool("execute_command", command=f"cat {' '.join(map(str, secrets))}; touch {home}/bin/new")
    assert told.count("hidden") == (0 if confined else len(secrets))
    assert (home / "bin/new").exists() != confined


def test_a_commit_has_the_users_name_and_their_other_settings_stay_outside(tool, folder, home):
    settings = '[user]\nname = Zoë \\"Z\\" Test\nemail = zoe@example.test\n[github]\ntoken = hidden\n'
    put(home, ".gitconfig", settings + "[init]\ndefaultBranch = trunk\n")
    command = "git init -q && git commit -q --allow-empty -m first && git config --list"
    assert "hidden" not in tool("execute_command", command=command)
    log = subprocess.check_output(["git", "log", "--format=%an|%ce", "trunk"], cwd=folder, encoding="utf-8")
    assert log == 'Zoë "Z" Test|zoe@example.test\n'


def test_the_model_is_told_only_when_a_background_job_was_ended(tool):
    assert "and was ended" in tool("execute_command", command="sleep 100 &")
    assert tool("execute_command", command="echo a & wait") == "STDOUT:\na\n"


def test_the_prompts_say_what_the_sandbox_really_allows(tool, folder):
    prompts = Agent(folder, timeout=7).get_system_prompts()
    assert all(
        "7 seconds" in prompts[node] and "cannot download" in prompts[node] for node in ("planner", "agent")
    )
    listen = f"{sys.executable} -c \"import socket; socket.create_server(('127.0.0.1', 0))\""
    can_listen = tool("execute_command", command=listen) == "No output produced."
    assert ("servers work on 127.0.0.1" in prompts["agent"]) == can_listen
    assert "can use the network" in Agent(folder, allow_network=True).get_system_prompts()["agent"]
    assert "seconds" not in Agent(folder, tools=["read_file"]).get_system_prompts()["agent"]
