"""The eval command."""

import json
import os
import pty
import shutil
import subprocess
import termios

import pytest
from yaml_agent.yaml_support import EXAMPLES, FIXTURES, said, verdict

from extensions.yaml_agent.cli.evaluation import read_cases
from extensions.yaml_agent.storage.registry import Registry
from runtime.models.script import call, http_error, say

from helpers import KEY, put

pytestmark = pytest.mark.slow

JUDGED = "eval: {judge_model: the-judge, criteria: [is true, is brief]}"
TWO = "cases:\n  - input: First\n    notes: should be kind\n  - input: Second\n"


def evaluate(project, agent, dataset, *steps, flags=()):
    folder = project.agent(agent)
    if steps:
        project.script(*steps)
    return project.command("eval", "--agent-dir", folder, "--dataset", put(folder, "d.yaml", dataset), *flags)


def results(project):
    (path,) = project.root.glob("agents/helper/eval_runs/*.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_each_case_is_scored_saved_at_once_and_summed_up(project):
    def second(request):
        return say(f"{len(results(project))} saved, {len(said(request))} turn")

    ran = evaluate(
        project, JUDGED, TWO, say("A"), say('{"scores": [100, 50]}'), second, say('{"scores": [0, 10]}')
    )
    one, two = results(project)
    assert (ran.code, two["output"]) == (0, "1 saved, 1 turn")
    assert one["model_judged"] == {
        "judge_model": "the-judge", "scores": {"is true": 100, "is brief": 50}, "average": 75, "problem": ""
    }  # fmt: skip
    assert [request["model"] for request in project.model.requests[:2]] == ["qwen3.5:9b", "the-judge"]
    assert "should be kind" in said(project.model.requests[1])[0]
    assert "opinion of the model the-judge" in ran.out
    assert "50.0  is true" in ran.out and "40.0  average" in ran.out


@pytest.mark.parametrize(
    ("expect", "failure"),
    [
        ("{tools_called: search_memory, contains: [HELLO, 42, Ze\u0301], not_contains: bye}", None),
        (
            "{tools_not_called: run_bash}",
            None,
        ),
        ("{tools_called: save_memory}", "Each call of save_memory failed"),
        ("{tools_not_called: search_memory}", "search_memory was called"),
        ("{contains: bye}", '"bye" is not in the answer'),
        ("{not_contains: hello}", '"hello" is in the answer'),
    ],
)
def test_plain_expectations_decide_the_exit_code(project, expect, failure):
    steps = [call("search_memory", query="x"), call("save_memory"), say("Hello 42 zé")]
    ran = evaluate(
        project, "tools: [search_memory, save_memory]", f"cases: [{{input: Go, expect: {expect}}}]", *steps
    )
    assert (ran.code, results(project)[0]["failures"]) == ((1, [failure]) if failure else (0, []))


def test_no_answer_or_a_lasting_violation_fails_its_case_and_the_rest_go_on(project):
    ran = evaluate(
        project, "guardrails: {must_not: lie}", TWO, http_error(400, "no"), *[say("Lie"), verdict(1)] * 3
    )
    assert (ran.code, [result["passed"] for result in results(project)]) == (1, [False, False])
    assert "0 of 2 cases passed" in ran.out


@pytest.mark.parametrize("scores", ["[50]", "[50, 101]", '["high", 1]', "[true, 1]", "[NaN, 1]"])
def test_an_unreadable_score_is_no_score(project, scores):
    steps = [say("A"), say(f'{{"scores": {scores}}}'), say("B"), say('{"scores": [80, 80]}')]
    ran = evaluate(project, JUDGED, TWO, *steps, flags=["--min-score", "80"])
    assert [(r["passed"], r["model_judged"]["average"]) for r in results(project)] == [
        (False, None),
        (True, 80),
    ]
    assert ran.code == 1 and "scored 1 of 2" in ran.out and "80.0  average" in ran.out


def test_a_gemini_judge_scores_a_local_agent(project):
    gemini = project.script(say('{"scores": [30]}'))
    project.script(say("A"))
    project.set(GOOGLE_GEMINI_BASE_URL=gemini.url, GEMINI_API_KEY=KEY)
    ran = evaluate(
        project,
        "eval: {judge_model: gemini-x, criteria: good}",
        "cases: [{input: Go}]",
        flags=["--min-score", "31"],
    )
    assert ran.code == 1 and "below 31" in ran.out
    assert "gemini-x:generateContent" in gemini.exchanges[0].path
    assert KEY not in str(project.model.exchanges[0].headers)


@pytest.mark.parametrize(
    ("dataset", "advice"),
    [
        ("cases: []", "d.yaml:1: cases is empty"),
        ("cases:\n  - input: a\n  - imput: b", "d.yaml:3: unknown key 'imput'. Did you mean \"input\"?"),
        (
            "cases:\n  - input: a\n    expect:\n      tools_not_called: run_bsah",
            'd.yaml:4: no tool is named "run_bsah"',
        ),
        ("cases:\n  - input: a\n    expect: {contains: 1.10}", "Put quotes around it"),
    ],
)
def test_a_mistake_in_the_dataset_stops_before_any_case(project, dataset, advice):
    ran = evaluate(project, JUDGED, dataset)
    assert (ran.code, project.model.requests) == (1, [])
    assert advice in ran.err


def test_a_terminal_gets_a_progress_bar(project, clone):
    folder = project.agent()
    put(folder, "eval_dataset.yaml", TWO)
    project.script(say("A"), say("B"))
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run(project.words("eval", "--agent-dir", folder), cwd=clone, stderr=terminal, check=True)
    shown = b""
    os.write(terminal, b"END")
    while not shown.endswith(b"END"):
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"50%|" in shown


def test_version_1_of_datasets_still_opens_and_of_results_keeps_its_fields(project):
    path = FIXTURES / "v1/dataset.yaml"
    (case,), _ = read_cases(path, Registry(project.home))
    assert all(case.expect.model_dump().values()) and case.notes
    evaluate(project, JUDGED, path.read_text(), say("A"), say('{"scores": [1, 2]}'))
    old, (new,) = json.loads((FIXTURES / "v1/results.jsonl").read_text()), results(project)
    for varying in ("run_id", "seconds", "prompt_tokens", "response_tokens"):
        old["metadata"][varying] = new["metadata"][varying]
    assert old["metadata"].items() <= new["metadata"].items()
    assert (old | {"metadata": None}).items() <= (new | {"metadata": None}).items()


@pytest.mark.parametrize("name", sorted(path.parent.name for path in EXAMPLES.glob("*/agent.yaml")))
def test_each_example_runs_its_dataset_which_fails_without_tool_calls(project, name):
    folder = shutil.copytree(EXAMPLES, project.root / "agents", ignore=shutil.ignore_patterns("work")) / name
    project.script(forever=say('{"violations": [], "scores": [100, 100]}'))
    ran = project.command("eval", "--agent-dir", folder)
    assert ran.code == 1 and "was not called" in ran.out and "100.0  average" in ran.out
    assert "No answer" not in ran.out


def test_a_case_whose_guardrails_were_not_checked_fails(project):
    ran = evaluate(project, "guardrails: {must_not: swear}", TWO, say("A"), verdict(), say("B"), say("Fine"))
    assert (ran.code, [case["passed"] for case in results(project)]) == (1, [True, False])
    assert "were not checked" in ran.out


def test_only_the_model_that_answered_is_named(project):
    gone = http_error(404, "no such model")
    ran = evaluate(
        project, "deployment: {model: big, fallback_model: small}", TWO, gone, say("A"), gone, gone
    )
    assert ran.out.endswith("\n1 of 2 cases passed.\nThe model small answered 1 of the 2.\n")
