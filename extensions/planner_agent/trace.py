"""Describes what happened in a run, once for the verifier and once for a person."""

import json
from collections.abc import Iterator, Sequence
from textwrap import indent

from runtime import events
from runtime.events import Event

EVIDENCE_BUDGET = 60_000  # characters
BRIEF = 300  # characters of an older step


def trace_for_verifier(saved: Sequence[Event], budget: int = EVIDENCE_BUDGET) -> str:
    """List the calls, results and changes, without the model's claims. The newest get the most room."""
    steps = [event for event in saved if event.conversation == events.MAIN and _is_evidence(event)]
    kept: list[str] = []
    size = 0
    for step in reversed(steps):
        if size > budget:
            kept.append(f"[...{len(steps) - len(kept)} earlier steps are left out]")
            break
        kept.append(_describe(step, budget // 5 if size < budget * 2 / 3 else BRIEF))
        size += len(kept[-1])
    return "\n".join(reversed(kept)) or "No tool was called."


def readable_trace(saved: Sequence[Event], show_reasoning: bool) -> Iterator[str]:
    for event in saved:
        match event:
            case events.Started(prompt=task) if task:
                yield f"Task: {task}"
            case events.Notice(text):
                yield text
            case events.Replied(content) if show_reasoning:
                for part in content.parts or []:
                    if part.thought and part.text:
                        yield _quoted("Reasoning", part.text, 2 * BRIEF)
            case events.Finished(status, answer, problem):
                yield "\n".join(filter(None, [f"Ended: {status}", answer, problem]))
            case _ if step := _describe(event, 2 * BRIEF):
                yield step


def _is_evidence(event: Event) -> bool:
    match event:
        case events.Calling(call):
            return call.name != "attempt_completion"
        case events.Returned(name):
            return name != "attempt_completion"
    return isinstance(event, events.Changed | events.Checked)


def _describe(event: Event, room: int) -> str:
    match event:
        case events.Calling(call):
            arguments = json.dumps(call.args or {}, ensure_ascii=False)
            return _quoted(f"Call {json.dumps(call.name)}", arguments, room)
        case events.Returned(_, text, refused):
            return _quoted("Not run" if refused else "Result", text, room)
        case events.Changed(paths):
            return _quoted("Files changed", ", ".join(paths), room)
        case events.Checked(path, passed, output):
            return _quoted(f"Check {path} {'passed' if passed else 'failed'}", output, room)
    return ""


def _quoted(label: str, text: str, room: int) -> str:
    """Mark every line, so that text from a file cannot look like a step of the trace."""
    if len(text) > room:
        text = f"{text[: room // 2]}\n[...{len(text) - room} characters cut...]\n{text[-room // 2 :]}"
    return f"{label}:\n{indent(text.rstrip(), '  | ', lambda _: True)}"
