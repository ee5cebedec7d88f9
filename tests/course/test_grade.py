import csv
import io
import json
import re
import shlex
import socket
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from course.errors import BadUsage, CourseError
from course.grading import pythons
from course.grading.build import Attempt, Build, Options
from course.grading.declarations import functions_by_lesson
from course.grading.formats import as_csv, as_json, as_page, page_names, summary_rows
from course.grading.protocols import openai_faults
from course.grading.report import REQUIRED, NotGraded, Report, chosen_lessons
from course.grading.source import Source
from course.running.untrusted_code import has_private_network

from helpers import ROOT, needs_sandbox, put

needs_openai = pytest.mark.skipif(not find_spec("openai"), reason="it needs the extra openai")
OPENAI_MAIN = (Path(__file__).parent / "fixtures/openai_main.py.txt").read_text()
# Slow machines must not turn a pass into a timeout.
PATIENT = ("--format", "json", "--timeout", "300")


def statuses(build):
    return {name: lesson["status"] for name, lesson in build["lessons"].items()}


def graded(course, folder, *flags):
    [build] = json.loads(course("grade", folder, "--quick", *PATIENT, *flags).out)["builds"]
    return build


@pytest.mark.slow
@needs_sandbox
def test_this_project_passes(course, clone):
    said = course("grade", clone, "--quick", *PATIENT)
    [build] = json.loads(said.out)["builds"]
    assert said.code == 0 and set(statuses(build).values()) == {"pass"}, build


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert "functions/get_files_info.py, line" in faults["listing"]


GUARD = "full.is_relative_to(root)"
WRITE_GUARD = "    if path is None:"


@pytest.mark.slow
@needs_sandbox
def test_a_guard_that_looks_only_for_two_dots_fails_in_every_function(course, solve):
    folder = solve("loop", ("functions/paths.py", GUARD, '".." not in path'))
    lessons = graded(course, folder, "--lessons", "4-7")["lessons"]
    for name in ("listing", "reading", "writing", "running"):
        [fault] = lessons[name]["faults"]
        assert "if the path is absolute" in fault


@pytest.mark.slow
@needs_sandbox
def test_results_that_are_only_printed_and_acts_before_the_guard_are_found(course, solve):
    unguarded = '(resolve(working_directory, ".") / file_path)'
    folder = solve(
        "loop",
        ("functions/get_files_info.py", """return f'Error: "{directory}" is not a directory'""", 'return ""'),
        ("functions/get_file_content.py", "return f'Error: Cannot", "return print('Error')\n        f'"),
        ("functions/write_file.py", "return f'Successfully", "f'Successfully"),
        (
            "functions/write_file.py",
            WRITE_GUARD,
            f"    {unguarded}.parent.mkdir(parents=True, exist_ok=True)\n"
            f"    {unguarded}.write_text('')\n{WRITE_GUARD}",
        ),
        (
            "functions/run_python_file.py",
            WRITE_GUARD,
            f"    subprocess.run([sys.executable, {unguarded}], capture_output=True)\n{WRITE_GUARD}",
        ),
    )
    lessons = graded(course, folder, "--lessons", "4-7")["lessons"]
    assert "a missing folder, the model gets no error result" in lessons["listing"]["faults"][0]
    assert "outside the working directory, the model gets no error" in lessons["reading"]["faults"][0]
    assert "only after it has changed the file" in lessons["writing"]["faults"][0]
    assert "only after it has run it" in lessons["running"]["faults"][0]
    empty, folder_outside = lessons["writing"]["advice"]
    assert "an empty result" in empty and "creates a folder outside" in folder_outside


def test_a_class_is_summarised_and_each_page_opens_with_one_thing_to_fix():
    reports = [Report(name) for name in "abcde"]
    for report, evidence in zip(reports, ["one thing", "another", "a third"], strict=False):
        for _ in range(2):
            report.lessons["loop"].require(False, "It has no limit.", Attempt(None, evidence))
    reports[0].lessons["tokens"].advise(False, "Say more.")
    reports[0].lessons["reading"].require(False, "It reads too much.")
    for report in reports[3:]:
        report.give_up("It needs Python 3.99.")

    table = "\n".join(text for text, _ in summary_rows(reports))
    assert "     3  11. loop\n     1  5. reading" in table
    assert "     3  loop: It has no limit.\n     1  reading: It reads too much." in table
    assert "     2  It needs Python 3.99.\n          d\n          e" in table
    summary = json.loads(as_json(reports))["summary"]
    assert summary["faults"][0] == {"lesson": "loop", "fault": "It has no limit.", "builds": 3}
    assert summary["not_graded"] == [{"reason": "It needs Python 3.99.", "paths": ["d", "e"]}]
    _, first, fault, *_ = as_page(reports[0], "a").split("\n\n")
    assert first.startswith("**Fix this first**, in lesson 5") and "It reads too much." in fault
    assert "first" not in as_page(reports[3], "d")


@pytest.mark.slow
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


@pytest.mark.slow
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
    assert Source.find(str(tmp_path / "one")).folder == tmp_path / "one/agent-main"
    put(tmp_path, "two/agent/main.py")
    with pytest.raises(CourseError, match="several builds"):
        Source.find(str(tmp_path))


def test_arguments_take_their_names_and_shapes_from_the_declarations():
    text = {"type": "string"}
    write = {"properties": {"working_dir": text, "file_content": text, "file_name": text}}
    run = {"properties": {"args": text, "script": text}}
    found = functions_by_lesson(
        [{"name": "save_file", "parametersJsonSchema": write}, {"name": "execute", "parameters": run}]
    )
    assert found["writing"].call("a.py", "hi") == ("save_file", {"file_name": "a.py", "file_content": "hi"})
    assert found["running"].call("a.py", argument="x") == ("execute", {"script": "a.py", "args": "x"})


@pytest.mark.parametrize("name", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", "\t=1", " \r\n=1", "\x1b[0m=1"])
def test_no_csv_cell_is_a_formula(name):
    report = Report(name)
    report.problem = name
    header, row = csv.reader(io.StringIO(as_csv([report])))
    cells = dict(zip(header, row, strict=True))
    assert cells["build"].startswith("'") and cells["faults"].startswith("'") and cells["verdict"] == "fail"


@pytest.mark.slow
def test_a_build_that_keeps_hanging_is_given_up(tmp_path):
    put(tmp_path, "main.py", "import time; time.sleep(600)")
    build = Build(Source(tmp_path), pythons.our_python(), Options(timeout=0.1, confined=False))
    with pytest.raises(CourseError, match="ran out of time 4 times"):
        build.attempt([("get_files_info", {})] * 9, lambda work: None)


@pytest.mark.slow
@needs_sandbox
@needs_openai
def test_a_build_on_the_openai_sdk_passes_whatever_address_and_key_it_names(course, solve):
    folder = solve("running")
    put(folder, "main.py", OPENAI_MAIN)
    build = graded(course, folder)
    assert build["passed"] and build["protocol"] == "openai", build
    assert build["lessons"]["rate_limits"]["status"] == "pass" and not build["lessons"]["results"]["advice"]


@pytest.mark.slow
@needs_sandbox
@needs_openai
def test_an_openai_build_gets_faults_in_its_own_words(course, solve):
    folder = solve("running")
    wrong = OPENAI_MAIN.replace('"tool_call_id": call.id', '"id": call.id').replace('"system"', '"user"')
    put(folder, "main.py", wrong)
    lessons = graded(course, folder, "--lessons", "system_prompt,results")["lessons"]
    assert 'role "system"' in lessons["system_prompt"]["faults"][0]
    assert "tool_call_id" in lessons["results"]["faults"][0]


ASKING = {"role": "assistant", "tool_calls": [{"id": "a"}, {"id": "b"}]}
FIRST, SECOND = ({"role": "tool", "tool_call_id": name, "content": "text"} for name in "ab")


@pytest.mark.parametrize(
    "messages, words",
    [
        ([FIRST, SECOND], "is not kept"),
        ([FIRST, SECOND, ASKING], "right after"),
        ([ASKING, FIRST, ASKING, SECOND], "right after"),
        ([ASKING, {"role": "user", "content": "both results"}], "its own message"),
        ([ASKING, FIRST, FIRST], "tool_call_id"),
        ([ASKING, FIRST, SECOND | {"content": {"result": "text"}}], "must be a string"),
    ],
)
def test_the_rules_for_openai_results(messages, words):
    assert openai_faults({"messages": [ASKING, SECOND, FIRST]}) == []
    [fault] = openai_faults({"messages": messages})
    assert words in fault


@pytest.mark.slow
@needs_sandbox
def test_what_we_cannot_run_is_not_graded_but_a_students_mistake_fails(course, tmp_path):
    post = "import httpx2; httpx2.post('https://models.invalid/v1/{}', json={{'stream': {}}})"
    cases = {
        "future": ({".python-version": "3.99"}, "uv python install 3.99"),
        "package": ({"main.py": "import some_absent_package"}, "uv pip install"),
        "openai": ({"main.py": "raise ImportError(\"No module named 'openai'\")"}, "--extra openai"),
        "responses": ({"main.py": post.format("responses", False)}, "/v1/responses"),
        "stream": ({"main.py": post.format("chat/completions", True)}, "streaming"),
        "no_sdk": ({"main.py": "import urllib.request as r; r.urlopen('https://models.invalid')"}, "an SDK"),
    }
    for name, (files, _) in cases.items():
        for file, text in ({"main.py": ""} | files).items():
            put(tmp_path / name, file, text)
    put(tmp_path, "mistake/main.py", "\nimport helper")
    put(tmp_path, "mistake/functions/helper.py")

    said = course("grade", *(tmp_path / name for name in [*cases, "mistake"]), *PATIENT)
    *builds, mistake = json.loads(said.out)["builds"]
    for build, (_, words) in zip(builds, cases.values(), strict=True):
        assert words in build["problem"] and set(statuses(build).values()) == {"untried"}, build
        assert (build["verdict"], build["score"], build["passed"]) == ("not graded", None, False)
    assert said.code == 1 and mistake["verdict"] == "fail"
    assert "main.py, line 2: it crashed here" in mistake["lessons"]["first_request"]["faults"][0]


@pytest.mark.parametrize(
    "files, wanted",
    [
        ({".python-version": "\ufeff3.13.2\r\n", "pyproject.toml": 'requires-python = ">=3.12"'}, "3.13"),
        ({".python-version": "# not 3.9\ncpython@3.14\n"}, "3.14"),
        ({"pyproject.toml": "[project]\nversion = '0.1.0'\nrequires-python='<4.0, >=3.12.1'"}, ">=3.12"),
        ({"pyproject.toml": 'requires-python = ">=3.9"'}, None),
        ({".python-version": "./my-own-program"}, None),
        ({"main.py": 'print(f"{name}" oops)'}, None),
        ({"main.py": 'print(f"{"a" if b else "c"}")'}, ">=3.12" if sys.version_info < (3, 12) else None),
        ({"main.py": "type Names = list[str]"}, ">=3.12" if sys.version_info < (3, 12) else None),
    ],
)
def test_which_python_a_build_asks_for(tmp_path, monkeypatch, files, wanted):
    asked = []
    monkeypatch.setattr(pythons, "OUR_VERSION", (3, 11))
    monkeypatch.setattr(pythons, "our_python", lambda: "ours")
    monkeypatch.setattr(pythons, "find_with_uv", asked.append)  # it finds nothing
    for name, text in files.items():
        put(tmp_path, name, text)
    if wanted is None:
        assert pythons.python_for(Source(tmp_path)) == "ours"
        return
    with pytest.raises(NotGraded, match=f"uv python install {wanted.removeprefix('>=')}`"):
        pythons.python_for(Source(tmp_path))
    assert asked == [wanted]


@pytest.mark.slow
@needs_sandbox
def test_a_build_runs_on_the_environment_that_uv_makes_for_it(course, tmp_path, monkeypatch):
    """The grader pretends to be older than it is, so this test needs no second Python and no download."""
    version = "{}.{}".format(*sys.version_info)
    monkeypatch.setattr(pythons, "OUR_VERSION", (3, 0))
    monkeypatch.setattr(pythons, "ROOT", tmp_path)
    monkeypatch.setattr(pythons, "PACKAGES", ())
    monkeypatch.setattr(pythons, "environment", pythons.environment.__wrapped__)
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=":")
    put(tmp_path, "build/.python-version", version)
    put(tmp_path, "build/main.py", "import sys; print(sys.prefix)")
    build = graded(course, tmp_path / "build")
    assert build["python"] == version and f".venv-{version}" in build["lessons"]["first_request"]["faults"][0]


@pytest.mark.slow
@needs_sandbox
@pytest.mark.skipif(sys.platform != "linux", reason="another platform's test")
def test_a_build_reaches_no_other_server(course, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"socket.create_connection({server.getsockname()})"
        put(tmp_path, "main.py", f"import socket; {connect}; print('it got through')")
        confined, unconfined = course("grade", tmp_path), course("grade", tmp_path, "--no-sandbox")
    assert "it got through" in unconfined.out
    if has_private_network():
        assert "ConnectionRefusedError" in confined.out
    else:
        assert "it got through" in confined.out and "CAN use the network" in confined.err


@pytest.mark.slow
@needs_sandbox
@pytest.mark.parametrize("week, lessons", [("running", "1-7"), ("dispatch", "listing,8-9")])
def test_a_part_of_the_course_passes_before_the_rest_is_written(course, solve, week, lessons):
    build = graded(course, solve(week), "--lessons", lessons)
    chosen = chosen_lessons(lessons)
    assert statuses(build) == {name: "pass" if name in chosen else "skipped" for name in build["lessons"]}
    assert build["passed"] and build["score"] == build["out_of"] == len(chosen)


@pytest.mark.slow
@needs_sandbox
def test_a_failure_that_blocks_a_chosen_lesson_is_shown(course, tmp_path):
    put(tmp_path, "main.py", "1 / 0")
    build = graded(course, tmp_path, "--lessons", "loop")
    assert (statuses(build)["first_request"], statuses(build)["loop"]) == ("fail", "untried")
    assert (build["score"], build["out_of"]) == (0, 1)


def test_lessons_are_chosen_by_name_number_or_range():
    assert chosen_lessons("Loop, 1-2") == ["first_request", "tokens", "loop"]
    assert chosen_lessons("calculator-17") == ["calculator", "rate_limits", "links"]
    for wrong in ("", "13", "lop", "1-99"):
        with pytest.raises(BadUsage):
            chosen_lessons(wrong)


@pytest.mark.slow
@needs_sandbox
def test_the_example_workflow_writes_the_table_the_csv_and_the_feedback(course, tmp_path, monkeypatch):
    workflow = (ROOT / "course/grading/student_workflow.yml").read_text()
    command = re.search(r"python -m course (grade .*)", workflow)[1].replace("$LESSONS", "4")
    put(tmp_path, "build/main.py")
    put(
        tmp_path,
        "build/functions/files.py",
        "import os\ndef get_files_info(root, path):\n    return os.lst()",
    )
    monkeypatch.chdir(put(tmp_path, "course/README.md").parent)
    monkeypatch.setattr("course.grading.PROGRESS_EVERY", 0.01)
    said = course(*shlex.split(command))

    page = (tmp_path / re.search(r"cat (\S+)", workflow)[1]).read_text()
    assert "AttributeError" in page and "functions/files.py, line 3" in page and "lessons/listing.md" in page
    assert (tmp_path / "marks/table.txt").read_text().strip() == said.out.strip()
    [row] = csv.DictReader(io.StringIO((tmp_path / "marks/marks.csv").read_text(encoding="utf-8-sig")))
    assert (row["verdict"], row["score"], row["out_of"], row["listing"]) == ("fail", "0", "1", "fail")
    assert said.code == 1 and "0 of 1 builds are finished" in said.err


def test_each_build_has_its_own_page_and_its_text_stays_text():
    paths = ["class/a/agent", "class/b/agent/main.py", "class/A/agent", "class/`x` <b>", "class/Zo\u00eb"]
    assert page_names(list(map(Report, paths))) == ["a-agent", "b-agent", "A-agent-3", "x-b", "Zo\u00eb"]
    report = Report("a")
    report.lessons["loop"].require(False, "It printed:\n\n<script>")
    assert {line[:4] for line in as_page(report, "a").splitlines() if "<script>" in line} == {"    "}


@pytest.mark.slow
@needs_sandbox
def test_a_loop_that_needs_text_fails_the_loop_and_not_the_dispatch(course, solve):
    folder = solve(
        "loop",
        ("main.py", "if response.function_calls:", "if response.text and response.function_calls:"),
        ("main.py", "system_instruction=system_prompt", "system_instruction=args.prompt"),
    )
    lessons = graded(course, folder, "--lessons", "system_prompt,dispatch,loop")["lessons"]
    assert lessons["dispatch"]["status"] == "pass" and "no text" in lessons["loop"]["faults"][0]
    assert "the user's prompt" in lessons["system_prompt"]["faults"][0]


@pytest.mark.slow
@needs_sandbox
def test_a_build_that_asks_for_confirmation_is_not_graded(course, solve):
    write = 'path.write_text(content, encoding="utf-8")'
    folder = solve("loop", ("functions/write_file.py", write, f'input("Sure?"); {write}'))
    build = graded(course, folder, "--lessons", "writing")
    assert build["verdict"] == "not graded" and "someone to type" in build["problem"]
