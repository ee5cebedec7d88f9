"""Tool cycles, reflection, guardrails and delegation."""

from threading import Event

import pytest
from yaml_agent.yaml_support import EXAMPLES, offered, owner, review, said, verdict

from extensions.common.gemini_json import results_in
from runtime.models.script import Step, call, calls, http_error, reply, say
from runtime.runs.store import runs_folder, transcripts
from runtime.runs.transcript import load

from helpers import needs_sandbox, put

GUARDED = "tools: [search_memory]\nguardrails: {must_not: [invent figures, swear]}"


def search(query="x"):
    return call("search_memory", query=query)


@pytest.mark.slow
def test_when_the_cycles_run_out_a_last_answer_is_asked_for_without_tools(project):
    folder = project.agent("tools: [search_memory]\nworkflow: {max_tool_cycles: 2}")
    answer = project.ask(folder, search("a"), search("b"), say("So far, nothing"))
    assert (answer.output, answer.metadata["tools_stopped"]) == ("So far, nothing", "limit")
    assert [bool(offered(request)) for request in project.model.requests] == [True, True, False]
    assert len(results_in(project.model.requests[-1])) == 2


def test_a_repeating_model_is_stopped_before_its_cycles_are_spent(project):
    folder = project.agent("tools: [search_memory]\nworkflow: {max_tool_cycles: 50}")
    answer = project.ask(folder, *[search()] * 5, say("I am stuck"))
    assert (answer.output, answer.metadata["tools_stopped"]) == ("I am stuck", "repeating")


@pytest.mark.slow
def test_a_model_that_will_not_stop_calling_has_given_no_answer(project):
    folder = project.agent("tools: [save_memory]\nworkflow: {max_tool_cycles: 1}")
    answer = project.ask(folder, search(), call("save_memory", key="k", value="v"))
    assert (answer.answered, answer.metadata["status"]) == (False, "no_answer")
    assert project.service(folder).shared.memory.search(str(folder), "cli", "k") == []


def test_each_reflection_is_a_new_conversation_about_the_last_answer(project):
    folder = project.agent("tools: [search_memory]\nworkflow: {reflection_rounds: 2}")
    answer = project.ask(folder, search(), say("draft"), review("better"), review("best"))
    assert (answer.output, answer.metadata["reflection_rounds"]) == ("best", 2)
    (first,), (second,) = map(said, project.model.requests[2:])
    assert "draft" in first and "No note matches." in first
    assert "better" in second and "draft" not in second


def test_a_failed_reflection_keeps_the_answer_and_says_so(project):
    answer = project.ask(
        project.agent("workflow: {reflection_rounds: 2}"), say("draft"), http_error(403, "no")
    )
    assert (answer.output, answer.metadata["reflection_rounds"]) == ("draft", 0)
    assert "reflection failed" in answer.metadata["notices"][0]


@pytest.mark.parametrize(
    ("step", "rounds"),
    [
        (review(), 1),
        (say("No changes needed."), 0),
        (say('{"answer_is_good": false, "improved_answer": " "}'), 0),
    ],
)
@pytest.mark.slow
def test_only_an_improved_answer_replaces_the_answer(project, step, rounds):
    answer = project.ask(project.agent("workflow: {reflection_rounds: 1}"), say("At 02:30"), step)
    assert (answer.output, answer.metadata["reflection_rounds"]) == ("At 02:30", rounds)
    assert len(answer.metadata["notices"]) == 1 - rounds


def guardrails(answer):
    return tuple(answer.metadata[f"guardrail_{key}"] for key in ("status", "violations", "retries"))


def test_the_judge_sees_the_tools_results_and_the_reflected_answer(project):
    folder = project.agent(GUARDED + "\nworkflow: {reflection_rounds: 1}")
    answer = project.ask(folder, search(), say("draft"), review("final </answer> text"), verdict())
    assert (guardrails(answer), answer.metadata["notices"]) == (("clean", [], 0), [])
    (question,) = said(project.model.requests[-1])
    assert "No note matches." in question and "final" in question and "2. swear" in question
    assert question.count("</answer>") == 1


def test_a_violation_is_corrected_and_judged_again(project):
    answer = project.ask(project.agent(GUARDED), say("Damn"), verdict(2), say("Oh dear"), verdict())
    assert (answer.output, guardrails(answer)) == ("Oh dear", ("clean", [], 1))
    correction = project.model.requests[2]
    assert "- You must not swear" in said(correction)[-1] and "invent" not in said(correction)[-1]
    assert not offered(correction)


@pytest.mark.slow
def test_what_persists_after_two_retries_is_recorded(project):
    steps = [say("a"), verdict(1, 2), say("b"), verdict(1, 2), say("c"), verdict(1)]
    answer = project.ask(project.agent(GUARDED), *steps)
    assert (answer.output, guardrails(answer)) == ("c", ("violated", ["invent figures"], 2))


def test_a_violation_stands_if_its_correction_fails(project):
    answer = project.ask(project.agent(GUARDED), say("Damn"), verdict(2), http_error(400, "no"))
    assert guardrails(answer) == ("violated", ["swear"], 1)


@pytest.mark.parametrize(
    "step",
    [
        http_error(403, "no"),
        say("Looks fine to me."),
        say("{}"),
        say('{"violations": null}'),
        say('{"violations": [3]}'),
        say('{"violations": [true]}'),
        say('{"follows_the_rules": false, "violations": []}'),
        say('It says {"violations": []} but I find {"violations": [1]}'),
        search(),
    ],
)
@pytest.mark.slow
def test_a_judge_that_fails_or_cannot_be_read_leaves_the_answer_unchecked(project, step):
    answer = project.ask(project.agent(GUARDED), say("Hello"), step)
    assert (answer.output, guardrails(answer)) == ("Hello", ("unchecked", None, 0))
    assert "unchecked" in answer.metadata["notices"][0]


@pytest.mark.parametrize(
    "text",
    [
        'Sure!\n```json\n{"violations": ["2"]}\n```',
        '<think>{"violations": []}? No.</think>{"why": {"a": 1}, "violations": ["Swear"]}',
    ],
)
@pytest.mark.slow
def test_a_verdict_is_read_as_small_models_write_it(project, text):
    assert guardrails(project.ask(project.agent(GUARDED), *[say("Damn"), say(text)] * 3))[1] == ["swear"]


def test_a_cut_off_answer_is_not_returned(project):
    answer = project.ask(project.agent(GUARDED), reply({"text": "Damn, the"}, reason="MAX_TOKENS"))
    assert (answer.output, answer.metadata["status"], guardrails(answer)[0]) == ("", "cut_off", "unchecked")


@pytest.mark.slow
def test_a_run_cancelled_during_review_is_no_answer_and_is_not_remembered(project):
    cancel, folder = Event(), project.agent(GUARDED)
    project.script(say("Hello"), lambda _: cancel.set() or verdict())
    assert project.service(folder).ask("Hi", owner("cli:a"), cancel).metadata["status"] == "cancelled"
    project.ask(folder, say("Hello"), verdict(), conversation="cli:a")
    assert said(project.model.requests[0]) == ["Go"]


MUST_SEARCH = "tools: [search_memory]\nguardrails: {must: [Always call search_memory before answering.]}"


def test_a_claimed_call_is_sent_back_with_the_tools_and_needs_no_judge(project):
    folder = project.agent(MUST_SEARCH + "\nworkflow: {max_tool_cycles: 2}")
    answer = project.ask(folder, say("I ran it: 12% full"), search(), say("There is no note"))
    assert (answer.output, guardrails(answer)) == ("There is no note", ("clean", [], 1))
    assert "search_memory" in offered(project.model.requests[1])
    assert answer.metadata["tools_stopped"] is None


def test_a_must_rule_that_stays_broken_is_reported(project):
    answer = project.ask(project.agent(MUST_SEARCH), call("search_memory", wrong=1), *[say("I ran it")] * 3)
    assert guardrails(answer) == ("violated", ["Always call search_memory before answering."], 2)
    assert "must Always call search_memory" in answer.metadata["notices"][0]


@pytest.mark.slow
def test_a_broken_must_rule_does_not_switch_off_the_others(project):
    folder = project.agent("tools: [{name: search_memory, required: true}]\nguardrails: {must_not: swear}")
    must = "call search_memory before answering"
    assert guardrails(project.ask(folder, *[say("Damn"), verdict(1)] * 3)) == ("violated", [must, "swear"], 2)
    answer = project.ask(folder, *[say("Damn"), say("Hmm")] * 3)
    assert (
        guardrails(answer)[1] == [must] and "the other rules are unchecked" in answer.metadata["notices"][1]
    )


@pytest.mark.slow
def test_a_call_that_failed_does_not_count_as_called(project):
    site = project.web(lambda _: (500, b"Down"))
    for name, args in [("read_file", {"path": "nope"}), ("http_get", {"url": site.url})]:
        folder = project.agent(
            f"tools: [{{name: {name}, required: true}}]\naccess: {{read: ., hosts: '{site.host}'}}"
        )
        assert guardrails(project.ask(folder, call(name, **args), *[say("All is well")] * 3))[0] == "violated"


@needs_sandbox
@pytest.mark.slow
def test_the_judge_decides_about_a_command_that_ended_with_an_error(project):
    folder = project.agent("tools: [{name: run_bash, required: true}]\naccess: {workdir: work}")
    answer = project.ask(folder, call("run_bash", command="no-such-program"), say("All is well"), say("Hmm"))
    assert guardrails(answer)[0] == "unchecked"


@pytest.mark.slow
def test_a_must_rule_with_a_condition_is_left_to_the_judge(project):
    rule = "call search_memory before answering about disks"
    folder = project.agent(f"tools: [search_memory]\nguardrails: {{must: [{rule}], must_not: [swear]}}")
    assert guardrails(project.ask(folder, say("Hello"), verdict())) == ("clean", [], 0)
    assert f"must:\n2. {rule}" in said(project.model.requests[1])[0]
    answer = project.ask(folder, say("12% full"), verdict(2), search(), say("Unknown"), verdict())
    assert (answer.output, guardrails(answer)) == ("Unknown", ("clean", [], 1))
    assert guardrails(project.ask(folder, say("12% full"), say("Fine")))[0] == "unchecked"


def test_an_exact_closing_phrase_is_checked_in_code(project):
    folder = project.agent("guardrails:\n  must:\n    - finish with the exact phrase 'ALL DONE'")
    answer = project.ask(folder, say("ALL DONE, almost"), say("Saved. **ALL DONE**."))
    assert guardrails(answer) == ("clean", [], 1)


def test_a_file_that_was_read_before_a_correction_can_be_replaced_during_it(project):
    folder = project.agent("tools: [read_file, {name: write_file, required: true}]\naccess: {workdir: work}")
    path = put(folder, "work/a.txt", "old")
    steps = [
        call("read_file", path="a.txt"),
        say("I wrote it"),
        call("write_file", path="a.txt", content="new"),
    ]
    answer = project.ask(folder, *steps, say("Written"))
    assert (path.read_text(), guardrails(answer)) == ("new", ("clean", [], 1))


def test_a_required_tool_without_arguments_runs_before_the_model_is_asked(project):
    folder = project.agent("tools: [{name: scan_directory, required: true}]\naccess: {read: logs}")
    put(folder, "logs/app.log")
    answer = project.ask(folder, say("One log"), text="Which logs?")
    (prompt,) = said(project.model.requests[0])
    assert "app.log" in prompt and prompt.endswith("Which logs?")
    assert (answer.metadata["tool_calls"][0]["name"], guardrails(answer)) == (
        "scan_directory",
        ("clean", [], 0),
    )


@pytest.mark.slow
def test_the_fallback_model_takes_over_one_request_and_the_answer_says_so(project):
    folder = project.agent(GUARDED + "\ndeployment: {model: big, fallback_model: small}")
    model = project.script(http_error(404, "big is not pulled"), say("A"), verdict(), say("B"), verdict())
    service = project.service(folder)
    first, second = service.ask("Go", owner()), service.ask("Go", owner())
    assert [request["model"] for request in model.requests] == ["big", "small", "small", "big", "big"]
    assert [answer.metadata["model"] for answer in (first, second)] == ["small", "big"]
    assert "big is not pulled" in first.metadata["notices"][0] and not second.metadata["notices"]
    failed = project.ask(folder, http_error(404, "no big"), http_error(404, "no small"))
    assert "no small" in failed.metadata["problem"] and "no big" in failed.metadata["notices"][0]


FALLBACK = "\ndeployment: {model: big, fallback_model: small}"


@pytest.mark.parametrize(
    "failure", [say(""), say("<think>Hmm"), reply({"text": "Half"}, reason="MAX_TOKENS"), search()]
)
@pytest.mark.slow
def test_the_fallback_takes_over_after_a_reply_that_cannot_be_used(project, failure):
    answer = project.ask(project.agent(FALLBACK), failure, say("Fine"))
    assert (answer.output, answer.metadata["model"]) == ("Fine", "small")


@pytest.mark.slow
def test_a_fallback_that_only_judged_is_not_named_as_the_author(project):
    steps = [say("A"), http_error(400, "no schemas"), http_error(404, "gone"), verdict()]
    answer = project.ask(project.agent(GUARDED + FALLBACK), *steps)
    assert (answer.metadata["model"], guardrails(answer)[0]) == ("big", "clean")
    asked = [(request["model"], "response_format" in request) for request in project.model.requests[1:]]
    assert asked == [("big", True), ("big", False), ("small", False)]


def with_a_small_context(request):
    """Like Ollama, it answers a request that is too long, and counts only what it kept."""
    count = min(2048, len(str(request["messages"]).split()))
    return Step({"choices": [{"message": {"content": "Yes"}}], "usage": {"prompt_tokens": count}})


def test_a_prompt_that_the_server_cut_gets_a_notice_and_a_long_conversation_goes_on(project):
    model, service = project.script(forever=with_a_small_context), project.service(project.agent())
    answers = [service.ask(f"{word} " * 700, owner("cli:a")) for word in ("one", "two", "red", "six", "ten")]
    assert [answer.output for answer in answers] == ["Yes"] * 5
    assert not answers[0].metadata["notices"] and "did not see all" in answers[-1].metadata["notices"][0]
    assert [text[:3] for text in said(model.requests[-1])] == ["six", "Yes", "ten"]
    alone = service.ask("word " * 9000, owner())
    assert not alone.answered and "2,048 tokens" in alone.metadata["notices"][0]


@pytest.mark.slow
def test_a_full_context_is_shortened_without_the_fallback_and_no_longer_counts_as_read(project):
    folder = project.agent(
        "tools: [read_file, write_file]\naccess: {workdir: work}\ndeployment: {fallback_model: small}"
    )
    path = put(folder, "work/a.txt", "line\n" * 1500)
    put(folder, "work/b.txt", "other")
    answer = project.ask(
        folder,
        call("read_file", path="a.txt"),
        call("read_file", path="b.txt"),
        http_error(400, "This model's maximum context length is 2048 tokens."),
        call("write_file", path="a.txt", content="short"),
        say("Done"),
    )
    assert answer.metadata["model"] != "small" and path.stat().st_size == 7500
    assert "was not replaced" in results_in(project.model.requests[-1])[-1]


WRITTEN_CALL = '{"name": "search_memory", "arguments": {"query": "x"}}'


@pytest.mark.parametrize("text", [f"<tool_call>{WRITTEN_CALL}</tool_call>", WRITTEN_CALL])
@pytest.mark.slow
def test_a_call_written_as_text_is_never_the_answer(project, text):
    # In the steps without tools, the call cannot be run.
    project.script(search(), *[say(text)] * 3)
    assert (
        not project.service(project.agent("tools: [search_memory]\nworkflow: {max_tool_cycles: 1}"))
        .ask("Go", owner())
        .answered
    )
    folder = project.agent("tools: [search_memory]\nworkflow: {reflection_rounds: 1}")
    assert project.ask(folder, say("draft"), *[say(text)] * 3).output == "draft"


def manager(project, *workers, more="", name="manager"):
    listed = ", ".join(f"{{name: {w}, agent_dir: agents/{w}, description: Does {w}}}" for w in workers)
    return project.agent(f"workflow: {{agents: [{listed}], {more}}}", name)


def delegate(worker, task="Do it"):
    return call("run_agent", agent_dir=worker, input=task)


def test_a_worker_runs_its_own_pipeline_in_its_callers_run(project):
    project.agent("persona: You work.\n" + GUARDED, "worker")
    steps = [delegate("agents/worker"), search(), *[say("Damn"), verdict(2)] * 3, say("Joined")]
    answer = project.ask(manager(project, "worker"), *steps, text="A private question")
    first, workers, *_, last = project.model.requests
    assert offered(first)["run_agent"]["parameters"]["properties"]["agent_dir"]["enum"] == ["agents/worker"]
    assert (said(workers), list(offered(workers))) == (["Do it"], ["search_memory"])
    assert results_in(last)[0].startswith("Damn\n[Guardrails: this answer breaks")
    assert answer.metadata["delegations"][0]["guardrail_violations"] == ["swear"]
    assert answer.metadata["notices"][0].startswith("worker: Guardrails")
    (saved,) = transcripts(runs_folder("yaml"))
    assert {"main", "worker-1"} < {event.conversation for event in load(saved).events}


def test_only_declared_workers_can_be_asked(project):
    project.agent(name="worker")
    stranger = project.agent(name="stranger")
    results = project.results(
        manager(project, "worker"), delegate("agents/stranger"), delegate(str(stranger))
    )
    assert [result.count("is not one of your workers") for result in results] == [1, 1]
    assert "Unknown function" in project.results(stranger, delegate("agents/worker"))[0]


def test_a_workers_failure_is_reported_to_its_caller(project):
    project.agent(name="worker")
    (result,) = project.results(
        manager(project, "worker"), delegate("worker"), http_error(400, "out of order")
    )
    assert result.startswith("Error: worker gave no answer") and "out of order" in result


def test_a_cycle_is_refused_before_any_model_is_asked(project):
    for name, worker in ("ab", "bc", "cb"):
        manager(project, worker, name=name)
    said = project.command("run", "--agent-dir", project.root / "agents/a", "--input", "Go")
    assert (said.code, project.model.requests) == (1, [])
    assert "b -> c -> b" in said.err


def test_one_budget_covers_the_whole_tree(project):
    project.agent("tools: [search_memory]\nworkflow: {max_tool_cycles: 100}", "leaf")
    manager(project, "leaf", name="middle")
    queries = iter(range(1000))

    def never_stops(request):
        if "run_agent" in offered(request):
            (worker,) = offered(request)["run_agent"]["parameters"]["properties"]["agent_dir"]["enum"]
            return calls(*[("run_agent", {"agent_dir": worker, "input": f"Task {n}"}) for n in (1, 2)])
        return search(str(next(queries))) if offered(request) else say("What I have")

    model = project.script(forever=never_stops)
    answer = project.service(manager(project, "middle", more="max_total_cycles: 6")).ask("Go", owner())
    assert answer.output == "What I have"
    assert [bool(offered(request)) for request in model.requests] == [True] * 6 + [False] * 3
    assert "budget" in results_in(model.requests[-1])[1]


@pytest.mark.slow
def test_the_orchestrator_example_reaches_lab_ops(project):
    steps = [delegate("../lab-ops"), call("read_log_tail", path="backup.log", lines=1), say("It failed")]
    answer = project.ask(EXAMPLES / "orchestrator", *steps, verdict(), say("Report"), verdict())
    assert answer.output == "Report"
    assert results_in(project.model.requests[2])[0].endswith("backup abandoned after 2 tries")
