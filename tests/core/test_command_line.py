import json
import os
import re
import shutil
import subprocess
import sys
import tomllib

import pytest

import config
from extensions.common.scripted_server import ScriptedServer
from runtime import VERSION
from runtime.models.script import reply, say

from helpers import KEY, ROOT, User, copy_project, execute, needs_sandbox, posix_only, put, read


@pytest.fixture
def env_file(tmp_path):
    from runtime.settings import env_files

    (path,) = env_files()
    path.parent.mkdir(parents=True)
    return path


@pytest.fixture
def own_clone(tmp_path):
    return User(tmp_path, copy_project(tmp_path / "clone"))


def test_verbose_lines(cli, work):
    put(work, "a.txt", "alpha")
    (part,) = read("a.txt").body["candidates"][0]["content"]["parts"]
    first = reply({"text": "secret thoughts", "thought": True}, {"text": "Let me look."}, part)
    out = cli("go", "--verbose", script=[first, say("Done.")]).out
    assert re.sub(r"tokens: \d+", "tokens: N", out).splitlines() == [
        "User prompt: go",
        "Prompt tokens: N",
        "Response tokens: N",
        "Let me look.",
        " - Calling function: get_file_content({'file_path': 'a.txt'})",
        "-> alpha",
        "Prompt tokens: N",
        "Response tokens: N",
        "Final response:",
        "Done.",
    ]


@pytest.mark.parametrize(
    ("words", "named"),
    [
        ([], "Give a prompt"),
        ([" "], "Give a prompt"),
        (["go", "--max-iterations", "-1"], "--max-iterations"),
        (["go", "--timeout", "nan"], "--timeout"),
        (["go", "--verbos"], "--verbos"),
        (["go", "--working-dir", "/no/such"], "not a folder"),
        (["go", "--python", "/no/such"], "--python"),
        (["go", "--check", "missing.py"], "missing.py"),
        (["go", "--check", "../x.py"], "outside"),
        (["go", "--base-url", "{url}"], "needs a model's name"),
        (["go", "--model", "m", "--base-url", "localhost:11434"], "http://"),
        (["go", "--model", "m", "--base-url", "http://me:pw@127.0.0.1"], "no password"),
        (["go", "--model", "qwen3.5:9b"], "--base-url"),
        (["go", "--undo"], "takes no prompt"),
        (["--undo", "--diff"], "together"),
        (["go", "--run", "x"], "--resume"),
        (["go", "--confirm"], "terminal"),
    ],
)
def test_bad_usage_is_named_also_in_json(cli, words, named):
    ran = cli(*words, "--json")
    assert ran.code == 2 and named in ran.err and not ran.server.requests
    assert (ran.events[-1]["type"], ran.events[-1]["status"], ran.events[-1]["changed_files"]) == (
        "result",
        "usage",
        [],
    )
    assert "no saved runs" in cli("--list-runs").err


@pytest.mark.parametrize(
    "content",
    [
        f"\ufeffGEMINI_API_KEY={KEY}\r\n",
        f"# mine\n\nexport GEMINI_API_KEY = '{KEY}'  # note",
        f'OTHER=1\r\nGEMINI_API_KEY="{KEY} "\r\n',
        f"gemini_api_key={KEY}",
        f"GEMINI_API_KEY=\nGOOGLE_API_KEY={KEY}",
    ],
)
def test_an_env_file_as_people_save_it(cli, env_file, content):
    env_file.write_bytes(content.encode())
    assert cli("go", key="", script=[say("Hi.")]).server.exchanges[0].headers["x-goog-api-key"] == KEY
    assert not os.environ["GEMINI_API_KEY"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        (".env", f"GEMINI_API_KEY={KEY}".encode("utf-16"), "not UTF-8"),
        (".env.txt", f"GEMINI_API_KEY={KEY}", "must be named .env"),
        (".env", (ROOT / ".env.example").read_text(), "still the placeholder"),
        (".env", KEY, "no line of the form"),
        (".env", f"GEMINI_API_KEY=\u201c{KEY}\u201d", "curly quote"),
        (".env", f"GEMINI_API_KEY=<{KEY}>", "bracket"),
        (".env", f'GEMINI_API_KEY="{KEY}\nmore"', "line break"),
        (".env", f"GEMINI_API_KEY=GEMINI_API_KEY={KEY}", "a name"),
        ("unrelated", "", "--demo"),
    ],
)
def test_a_key_that_cannot_be_used_has_its_cause_named(cli, env_file, name, content, cause):
    put(env_file.parent, name, content)
    ran = cli("go", key="")
    assert ran.code == 1 and cause in ran.err


@pytest.mark.slow
def test_the_order_of_settings(own_clone):
    def model(*flags, **env):
        path = own_clone.agent("go", *flags, env=env, script=[say("Hi.")]).server.exchanges[0].path
        return re.search(r"models/(.*):", path)[1]

    put(own_clone.work, ".env", "AGENT_MODEL=the-projects-own")
    assert model() == config.MODEL
    put(own_clone.home, ".config/agent-smith/.env", "AGENT_MODEL=home")
    assert model() == "home"
    put(own_clone.clone, ".env", "AGENT_MODEL=clone")
    assert [model(), model(AGENT_MODEL="env"), model("--model", "flag", AGENT_MODEL="env")] == [
        "clone",
        "env",
        "flag",
    ]


@pytest.mark.slow
@posix_only
def test_dangerous_folders_are_refused(own_clone):
    put(own_clone.clone, ".env", "A=1")
    state = own_clone.work / "state"
    (own_clone.work / "link").symlink_to(own_clone.home)
    for folder, what in [
        ("/", "home folder"),
        (own_clone.home.parent, "home folder"),
        (own_clone.work / "link", "home folder"),
        (own_clone.clone, ".env"),
        (own_clone.work, "saved runs"),
    ]:
        ran = own_clone.agent("go", "--working-dir", folder, env={"XDG_STATE_HOME": str(state)})
        assert ran.code == 2 and what in ran.err


def test_control_codes_are_stripped_from_all_that_is_shown(cli, work):
    put(work, "a.txt", "a\x1b[2Jb\x1b]0;title\x07c\x9bd\re")
    ran = cli("go", "--verbose", script=[read("a.txt"), say("f\x1b[31mg\x08h")])
    assert "-> abcd\ne\n" in ran.out and ran.out.endswith("fgh\n")


@pytest.mark.slow
@posix_only
def test_a_legacy_code_page_and_an_undecodable_prompt(user):
    ran = user.agent(
        "caf\udce9", "--verbose", script=[say("Fine \u2705")], env={"PYTHONIOENCODING": "cp1252"}
    )
    assert ran.code == 0 and "Fine ?" in ran.out


@pytest.mark.slow
def test_a_closed_pipe(user):
    (user.work / "a").write_text("text")
    reading, writing = os.pipe()
    os.close(reading)
    with ScriptedServer([read("a"), say("Hi.")]) as server:
        command = [sys.executable, "main.py", "go", "--working-dir", user.work]
        done = subprocess.run(
            command, cwd=user.clone, env=user.env(server), stdout=writing, stderr=subprocess.PIPE
        )
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"No file was changed.\n")


def test_the_readme_shows_the_demos_true_output(own_clone):
    with ScriptedServer([]) as server:
        env = own_clone.env(server, GEMINI_API_KEY=None, UV="uv")
        command = [sys.executable, "main.py", "--demo"]
        done = subprocess.run(
            command, cwd=own_clone.clone, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
        )
    shown = re.sub(r"There is no sandbox here.*\n", "", done.stdout.decode())
    assert done.returncode == 0 and shown in (ROOT / "README.md").read_text() and not server.requests
    assert not list(own_clone.home.iterdir())


@pytest.mark.slow
def test_the_demo_claims_nothing_of_a_sample_that_is_broken_otherwise(own_clone):
    source = own_clone.clone / "calculator/pkg/calculator.py"
    source.write_text(source.read_text().replace('"+": 1', '"+": 3'))
    assert own_clone.python("main.py", "--demo").code == 0
    source.write_text(source.read_text().replace("operator.sub", "operator.add"))
    ran = own_clone.python("main.py", "--demo")
    assert ran.code == 1 and "git restore calculator" in ran.err and "pass" not in ran.out


@needs_sandbox
def test_both_tests_py_files_pass(user):
    assert "Every result was as expected." in user.python("tests.py").out
    sample = user.python("tests.py", cwd=user.clone / "calculator")
    assert sample.code == 0 and "Ran 9 tests" in sample.err


@pytest.mark.parametrize(
    ("expression", "result"),
    [("3 + 7 * 2", 17), ("1 / 4", 0.25), ("8 - 2 - 1", 5), ("1 / 0", None), ("3 5 +", None), ("nan", None)],
)
def test_the_calculator(user, expression, result):
    out = user.python("calculator/main.py", expression).out
    if result is None:
        assert out.startswith("Error: ")
    else:
        assert out == json.dumps({"expression": expression, "result": result}, indent=2) + "\n"


@pytest.mark.slow
@needs_sandbox
def test_the_default_folder_is_found_from_anywhere(user):
    ran = user.python(user.clone / "main.py", "go", cwd=user.work, script=[execute("tests.py"), say("Fine.")])
    assert "Ran 9 tests" in ran.results[0]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("uv"), reason="needs uv")
def test_the_wheel_runs_outside_the_clone(user, tmp_path):
    subprocess.run(["uv", "build", "--quiet", "--wheel", "--out-dir", tmp_path, user.clone], check=True)
    (wheel,) = tmp_path.glob("*.whl")
    site = tmp_path / "site"
    install = [
        "uv",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--python",
        sys.executable,
        "--target",
        site,
        wheel,
    ]
    subprocess.run(install, check=True)
    assert {path.name for path in site.glob("[!.]*")} == {
        "agent_smith",
        f"agent_smith-{VERSION}.dist-info",
        "bin",
    }
    put(user.work, "config.py", "raise SystemExit('the user\\'s own config was imported')")
    options = {"cwd": user.work, "env": {"PYTHONPATH": str(site)}}
    assert "tests now pass" in user.python(site / "bin/agent-smith", "--demo", **options).out
    ran = user.python(site / "bin/agent-smith", "go", script=[read("config.py"), say("Hi.")], **options)
    assert ran.results[0].startswith("raise SystemExit")


def test_the_core_has_two_dependencies_and_one_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert [re.match(r"[\w-]+", line)[0] for line in project["dependencies"]] == [
        "google-genai",
        "python-dotenv",
    ]
    assert project["version"] == VERSION
