"""Two ways to keep a history short: a summary, and a sub-agent."""

import json
import random

from course.checks.calling import expect_the_limit_to_fail
from course.checks.declarations import expect_declared, expect_names
from course.checks.functions import is_error
from course.files import put
from course.running.conversation import Conversation, converse, fresh_calculator, outline, talk
from course.running.program import Program
from course.running.scripted_model import costing, rate_limit, said_in
from course.running.words import word
from extensions.common.gemini_json import results_in
from runtime.models.script import Json, Step, call, calls, reply, say


class Summariser:
    """A scripted model with two lists of replies. It knows a request for a summary by its lack of tools."""

    def __init__(self, turns: list[Step], summaries: list[Step]) -> None:
        self.turns, self.summaries = iter(turns), iter(summaries)
        self.script = [self.answer] * (len(turns) + len(summaries) + 3)

    def answer(self, request: Json) -> Step:
        return next(self.turns if request.get("tools") else self.summaries, say("I have no more to say."))


def kinds_of(run: Conversation) -> str:
    return ", ".join("turn" if request.get("tools") else "summary" for request in run.requests)


def expect_kinds(run: Conversation, wanted: str) -> None:
    expected = f"these requests, where a summary is one with no tools: {wanted}"
    run.expect(kinds_of(run) == wanted, expected, kinds_of(run))


def read(*names: str) -> Step:
    return calls(*(("get_file_content", {"file_path": name}) for name in names))


def compaction(program: Program) -> None:
    fresh_calculator(program)
    notes = {name: word() for name in "abcde"}
    for name, text in notes.items():
        put(program.work / name, text)
    limit, task, answer, summaries = random.randrange(200, 900), f"Study {word()}", word(), [word(), word()]
    program.configure(MAX_TOKENS=limit, MODEL=(model := f"model-{word()}"))
    counts = [(read("a"), limit - 1), (read("b"), limit), (read("c", "d"), limit + 1), (read("e"), limit + 1)]
    turns = [*(costing(step, count, 5) for step, count in counts), costing(say(answer), 100, 5)]
    model_does = (
        "reads a, then b, then c and d, then e, and answers. Its first four prompt_token_counts are "
        f"{[count for _, count in counts]}.\nThe check has changed config.MAX_TOKENS to {limit}"
    )
    run = talk(program, [task], Summariser(turns, [*map(say, summaries)]).script, model_does)
    expect_kinds(run, "turn, turn, turn, summary, turn, summary, turn")
    run.expect(
        model in run.server.exchanges[3].path, "a summary from config.MODEL", run.server.exchanges[3].path
    )
    expect_to_summarise(run, 3, [task, notes["a"], notes["b"]])
    expect_compacted(run, 4, task, summaries[0], [notes["c"], notes["d"]], gone=[notes["a"], notes["b"]])
    expect_to_summarise(run, 5, [task, summaries[0], notes["c"], notes["d"]])
    expect_compacted(run, 6, task, summaries[1], [notes["e"]], gone=[summaries[0], notes["c"]])
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')

    program.configure(MAX_ITERS=3)
    turns = [costing(step, limit * 2, 5) for step in (read("a"), read("b"), say(answer))]
    model_does = (
        "reads a, then b, and answers, each time with too many tokens. For a summary, it says 429 and then "
        "gives no text.\nThe check has changed config.MAX_ITERS to 3"
    )
    run = talk(program, [task], Summariser(turns, [rate_limit(1), reply(reason="SAFETY")]).script, model_does)
    expect_kinds(run, "turn, turn, summary, summary, turn")
    is_kept = run.requests[-1]["contents"][:3] == run.requests[1]["contents"] and len(run.results) == 2
    run.expect(is_kept, "the whole history, because no summary came", outline(run.requests[-1]))
    expect_a_follow_up_to_be_the_task(program, limit)


def expect_to_summarise(run: Conversation, number: int, facts: list[str]) -> None:
    request = run.requests[number]
    for fact in facts:
        expected = (
            f'all of the old turns in request {number + 1}, which asks for a summary. One holds "{fact}"'
        )
        run.expect(fact in json.dumps(request), expected, outline(request))
    expected = f"a user turn that asks for a summary, at the end of request {number + 1}"
    run.expect(said_in(request["contents"][-1:]).strip(), expected, outline(request))


def expect_compacted(
    run: Conversation, number: int, task: str, summary: str, newest: list[str], gone: list[str]
) -> None:
    request, where = run.requests[number], f"in request {number + 1}"
    said = said_in(turn for turn in request["contents"] if turn.get("role") != "model")
    got = f"{outline(request)}\nThe user's turns say: {said}"
    run.expect_no_missing_f(said)
    run.expect(task in said, f'the task, "{task}", in a user turn {where}', got)
    run.expect(summary in said, f'the summary, "{summary}", in a user turn {where}', got)
    is_last = results_in({"contents": request["contents"][-1:]}) == newest
    run.expect(is_last, f"the newest calls and their results as the last two turns {where}", got)
    for text in gone:
        run.expect(
            text not in json.dumps(request), f'no old turn {where}, such as the one with "{text}"', got
        )


def expect_a_follow_up_to_be_the_task(program: Program, limit: int) -> None:
    """This applies only to a program with --chat, which a learner may have left out."""
    task, summary = f"Now study {word()}", word()
    turns = [costing(say("Hi."), 9, 5), costing(read("a"), limit * 2, 5), say("Done."), say("Bye.")]
    script = Summariser(turns, [say(summary)]).script
    run = converse(program, ["Hello", "--chat"], script, typed=[task, "Thanks"])
    if not run.events_of("typed"):
        return
    run.tried += (
        f'\nThe user types "{task}". The model reads a file, with too many tokens. Then comes "Thanks".'
    )
    run.expect_an_ending()
    expect_kinds(run, "turn, turn, summary, turn, turn")
    during, after = (said_in(request["contents"]) for request in run.requests[-2:])
    run.expect(
        task in during, f'the newest prompt, "{task}", to be kept as the task', f"the history says: {during}"
    )
    run.expect(summary in after and "Done." in after, "the chat to go on from the compacted history", after)


def subagent(program: Program) -> None:
    fresh_calculator(program)
    prompt, note, answer = f"Study {word()}", word(), f"It is {word()}."
    tasks, findings = [f"Find {word()}", f"Find {word()}"], [word(), word()]
    put(program.work / "note.txt", note)
    both = calls(*(("delegate", {"task": task}) for task in tasks))
    script = [both, read("note.txt"), say(findings[0]), say(findings[1]), say(answer)]
    model_does = "delegates two tasks in one reply. The first sub-agent reads a file, and both answer"
    run = talk(program, [prompt], script, model_does)
    expect_names(run, "delegate")
    expect_declared(run, "delegate", {"task": "STRING"}, {}, file="main.py")
    for number, task in [(1, tasks[0]), (3, tasks[1])][: len(run.requests) // 2]:
        request = run.requests[number]
        is_fresh = len(request["contents"]) == 1 and task in said_in(request["contents"])
        got = "\n".join([outline(request), said_in(request["contents"]), *results_in(request)])
        run.expect(is_fresh, f'a new history in request {number + 1}, with only the task "{task}"', got)
    run.expect_requests(len(script), "two for the main agent and three for the sub-agents")
    for setting in ("systemInstruction", "tools"):
        own, inner = (request.get(setting) for request in run.requests[:2])
        run.expect(own and own == inner, f"the same {setting} for a sub-agent", json.dumps(inner))
    run.expect(
        note in json.dumps(run.requests[2]), "the sub-agent to get its result", outline(run.requests[2])
    )
    are_answers = len(run.results) == 2 and all(map(str.__contains__, run.results, findings))
    expected = f"the answers of the sub-agents, {' and '.join(findings)}, as the results of delegate"
    run.expect(are_answers, expected, "\n".join(run.results) or outline(run.requests[-1]))
    is_short = len(run.requests[-1]["contents"]) == 3 and note not in json.dumps(run.requests[-1])
    run.expect(is_short, "none of a sub-agent's turns in the main history", outline(run.requests[-1]))
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')
    run.expect(f"Final response:\n{findings[0]}" not in run.output, "no final response from a sub-agent")

    expect_the_flags_to_hold(program)
    limit = random.randint(6, 8)
    program.configure(MAX_ITERS=limit)
    because = f"for all agents together, because the check has changed config.MAX_ITERS to {limit}"
    script = [call("delegate", task="Look"), read("note.txt"), say("Seen."), call("delegate", task="Go on")]
    script += [call("get_files_info") for _ in range(limit - len(script))]
    model_does = "delegates twice. The first sub-agent takes two turns, and the second never stops"
    run = talk(program, [prompt], script, model_does, stop_because=because)
    run.expect_requests(limit, because)
    expect_the_limit_to_fail(program, run, limit)

    program.configure(MAX_ITERS=1)
    run = converse(program, ["Hello", "--chat"], [say("One."), say("Two.")], typed=["Again"])
    if run.events_of("typed"):  # a learner may have left --chat out
        run.tried += '\nThe user types "Again". The check has changed config.MAX_ITERS to 1.'
        run.expect_requests(2, "because each prompt has a budget of its own")
        are_same = run.requests[0].get("tools") == run.requests[1].get("tools")
        run.expect(are_same, "the same declarations for both prompts", "more of them for the second")


def expect_the_flags_to_hold(program: Program) -> None:
    write, task = call("write_file", file_path="new.txt", content="x"), f"Write {word()}"
    look = calls(("get_file_content", {"file_path": "note.txt"}), ("get_files_info", {}))
    script = [call("delegate", task=task), write, look, say("I tried."), say("Done.")]
    model_does = "delegates a task. The sub-agent writes new.txt, and then reads and lists"
    run = talk(program, ["Write", "--read-only"], script, model_does)
    run.expect_requests(len(script), "one for each turn")
    refused = results_in(run.requests[1])
    run.expect(not refused, "delegate to run with --read-only too", "\n".join(refused))
    is_refused = not (program.work / "new.txt").exists() and all(map(is_error, results_in(run.requests[2])))
    run.expect(is_refused, "--read-only to refuse the sub-agent's write", "it ran")
    seen = results_in(run.requests[3])[1:]
    run.expect(
        not any(map(is_error, seen)), "--read-only to let the sub-agent read and list", "\n".join(seen)
    )

    run = converse(program, ["Write", "--confirm"], [write, say("Done.")], typed=["n"])
    if run.events_of("typed"):  # a learner may have left --confirm out
        script = [call("delegate", task=task), write, say("I tried."), say("Done.")]
        model_does = "delegates a task, and the sub-agent writes new.txt"
        asked = talk(program, ["Write", "--confirm"], script, model_does, typed=["y", "y"])
        shown = "".join(event.data for event in asked.events_after(1, "print"))
        asked.expect(asked.events_after(1, "typed"), "a question before the sub-agent's write", shown)
    (program.work / "new.txt").unlink(missing_ok=True)

    put(program.work / "test.py", "open('new.txt')")
    script = [call("delegate", task=task), say("I only looked."), say("Done."), write, say("Now done.")]
    model_does = "delegates a task, and both agents answer while test.py fails. Then it fixes that"
    run = talk(program, ["Write", "--check", "test.py"], [*script, say("Done again.")], model_does)
    for request in run.requests[2:3]:
        is_back = "I only looked." in "".join(results_in(request))
        run.expect(is_back, "a sub-agent's answer to go back with no --check", outline(request))
    run.expect_requests(len(script), "one for each turn")
    told = said_in(run.requests[3]["contents"][-1:])
    run.expect("FileNotFoundError" in told, "the output of the failed check for the main agent", told)
