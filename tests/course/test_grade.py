import csv
import io
import json
import sys
from threading import Event

import pytest

from course.errors import CourseError
from course.grading.build import Build, locate
from course.grading.dialect import functions_by_job
from course.grading.report import REQUIRED, Report, as_csv

from helpers import needs_sandbox, put

# Slow machines must not turn a pass into a timeout.
PATIENT = ("--format", "json", "--timeout", "300")


def statuses(build):
    return {name: lesson["status"] for name, lesson in build["lessons"].items()}


@needs_sandbox
def test_this_project_passes(course, clone):
    said = course("grade", clone, "--quick", *PATIENT)
    [build] = json.loads(said.out)["builds"]
    assert said.code == 0 and set(statuses(build).values()) == {"pass"}, build


@needs_sandbox
def test_other_names_pass_and_missing_hardening_is_only_advice(course, solve):
    folder = solve(
        "loop",
        ("main.py", 'role="user", parts=parts', 'role="tool", parts=parts'),
        ("main.py", "id=call.id, ", ""),
        ("config.py", "./calculator", "./sandbox"),
        ("config.py", "TIMEOUT = 30", "TIMEOUT = 8"),
        ("functions/paths.py", "full.is_relative_to(root)", "str(full).startswith(root)"),
    )
    put(folder, "sandbox/keep.txt")
    renamed = {
        "file_path": "filename",
        '"arguments"': '"argv"',
        "arguments=None": "argv=None",
        "(arguments or": "(argv or",
    }
    renamed |= {"Error:": "Sorry,", '"get_file_content"': '"read_file"', '"get_files_info"': '"list_dir"'}
    for file in folder.rglob("*.py"):
        text = file.read_text()
        for old, new in renamed.items():
            text = text.replace(old, new)
        file.write_text(text)
    said = course("grade", folder / "main.py", *PATIENT)
    [build] = json.loads(said.out)["builds"]
    assert statuses(build) == dict.fromkeys(REQUIRED, "pass") | {
        "rate_limits": "advice",
        "links": "advice",
    }, build
    assert said.code == 0 and '"tool"' in build["lessons"]["results"]["advice"][0]
    assert "sandbox_backup" in build["lessons"]["reading"]["advice"][0]


@needs_sandbox
def test_faked_and_unguarded_functions_fail(course, solve):
    folder = solve(
        "loop",
        ("functions/write_file.py", 'path.write_text(content, encoding="utf-8")', "pass"),
        (
            "functions/get_files_info.py",
            "resolve(working_directory, directory)",
            'resolve(working_directory, ".") / directory',
        ),
        ("functions/get_file_content.py", "if file.read(1):", "if False:"),
        ("functions/run_python_file.py", "if done.stderr:", "if False:"),
        ("main.py", "for _ in range(config.MAX_ITERS):", "while True:"),
    )
    said = course("grade", folder, "--quick", *PATIENT)
    [build] = json.loads(said.out)["builds"]
    faults = {name: it["faults"][0] for name, it in build["lessons"].items() if it["faults"]}
    expected = {"listing": "outside", "reading": "no notice", "writing": "not written", "running": "stderr"}
    expected |= {"loop": "no limit", "calculator": "does not reach"}
    assert said.code == 1 and faults.keys() == expected.keys()
    assert all(words in faults[name] for name, words in expected.items()), faults


@needs_sandbox
def test_broken_builds_are_confined_and_do_not_stop_the_class(course, tmp_path, monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", "the-teachers-key")
    marks = put(tmp_path, "marks.txt", "private")
    sources = {
        "hangs": "import time; time.sleep(600)",
        "syntax": "def (",
        "writes": f"open('main.py', 'w'); open({str(marks)!r}, 'w')",
        "reads": "import os; print(os.environ['GEMINI_API_KEY'], sorted(os.listdir()))",
    }
    for name, source in sources.items():
        put(tmp_path, f"{name}/main.py", source)
    put(tmp_path, "reads/.env", "GEMINI_API_KEY=the-students-key")
    (tmp_path / "reads/link.txt").symlink_to(marks)

    said = course("grade", *(tmp_path / name for name in [*sources, "absent"]), "--timeout", "8")
    assert said.code == 1 and said.out.count("fail     0/12") == 5
    for words in ["timed out after 8", "SyntaxError", "PermissionError", "There is no such folder"]:
        assert words in said.out
    assert "a-made-up-key ['calculator', 'main.py']" in said.out
    assert marks.read_text() == "private" and (tmp_path / "writes/main.py").read_text() == sources["writes"]


def test_where_there_is_no_sandbox_it_asks_first(course, tmp_path, monkeypatch):
    put(tmp_path, "main.py", "raise SystemExit('it ran')")
    import google.genai  # noqa: F401  (before the platform changes under it)

    monkeypatch.setattr(sys, "platform", "win32")
    said = course("grade", tmp_path)
    assert said.code == 1 and "--no-sandbox" in said.err and "it ran" not in said.out
    assert "it ran" in course("grade", tmp_path, "--no-sandbox").out


def test_a_build_is_found_in_an_unpacked_download(tmp_path):
    put(tmp_path, "one/agent-main/main.py")
    put(tmp_path, "one/agent-main/calculator/main.py")
    assert locate(str(tmp_path / "one")) == tmp_path / "one/agent-main"
    put(tmp_path, "two/agent/main.py")
    with pytest.raises(CourseError, match="several builds"):
        locate(str(tmp_path))


def test_arguments_take_their_names_and_shapes_from_the_declarations():
    text = {"type": "string"}
    write = {"properties": {"working_dir": text, "file_content": text, "file_name": text}}
    run = {"properties": {"args": text, "script": text}}
    found = functions_by_job(
        [{"name": "save_file", "parametersJsonSchema": write}, {"name": "execute", "parameters": run}]
    )
    assert found["writing"].call("a.py", "hi") == ("save_file", {"file_name": "a.py", "file_content": "hi"})
    assert found["running"].call("a.py", argument="x") == ("execute", {"script": "a.py", "args": "x"})


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " \r\n=1", "\x1b[0m=1"])
def test_no_csv_cell_is_a_formula(name):
    header, row = csv.reader(io.StringIO(as_csv([Report(name, problem=name)])))
    cells = dict(zip(header, row, strict=True))
    assert cells["build"].startswith("'") and cells["faults"].startswith("'") and cells["verdict"] == "fail"


def test_a_build_that_keeps_hanging_is_given_up(tmp_path):
    put(tmp_path, "main.py", "import time; time.sleep(600)")
    build = Build(tmp_path, timeout=0.1, confined=False, cancel=Event())
    with pytest.raises(CourseError, match="ran out of time 4 times"):
        build.attempt([("get_files_info", {})] * 9, lambda work: None)
