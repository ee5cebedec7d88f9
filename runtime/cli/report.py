"""--report: a saved run as one HTML page that shows how a conversation grows."""

import html
import json
import os
from pathlib import Path
from typing import Any

from google.genai import types

from runtime import events
from runtime.arguments import json_schema
from runtime.cli.console import Console
from runtime.cli.terminal import CONTROL_CODES
from runtime.history import calls_in, text_in
from runtime.models import scripted
from runtime.outcome import AgentError
from runtime.runs.transcript import SavedRun

STYLE = Path(__file__).with_name("report.css")
HEAD = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
"""
DIFF_CLASSES = {"+": "added", "-": "removed", "@": "hunk"}


def write_report(saved: SavedRun, given: str, console: Console) -> None:
    path = Path(os.path.expanduser(given))
    try:
        if path.is_file() and path.stat().st_size and not path.read_bytes().startswith(HEAD.encode()):
            raise AgentError(f"{given} exists, and is not a report. Give --report another name.")
        path.write_text(render(saved), encoding="utf-8", errors="replace", newline="\n")
    except OSError as error:
        raise AgentError(f"Cannot write {given}: {error.strerror}. Give --report another path.") from None
    console.err(f"Wrote {given}. Open it in a browser.")


def render(saved: SavedRun) -> str:
    start, replies, last = saved.start, saved.of_type(events.Replied), saved.events[-1]
    prompt = next((text_in(event.content) for event in saved.of_type(events.Prompted)), start.prompt)
    facts = {
        "Model": "scripted (tokens are estimates)" if start.model == scripted.NAME else start.model,
        "Ended": last.status if isinstance(last, events.Finished) else "unfinished",
        "Turns": len(replies),
        "Tokens sent": f"{sum(reply.tokens.prompt for reply in replies):,}",
        "Tokens received": f"{sum(map(_received, replies)):,}",
    }
    listed = "".join(f"<div><dt>{name}</dt><dd>{_text(value)}</dd></div>" for name, value in facts.items())
    instructions = dict.fromkeys(map(_instructions, saved.of_type(events.Instructed)))
    return f"""{HEAD}<title>Agent Smith run {_text(start.run_id)}</title>
<style>{STYLE.read_text(encoding="utf-8")}</style>
<main><p class="label">Agent Smith run {_text(start.run_id)}</p>
<h1>{_text(prompt[:200])}</h1><dl>{listed}</dl>
<h2>Tokens per turn</h2>
<p>The model remembers nothing, so each turn sends the whole history again, and pays for it again.</p>
{_chart(replies)}
<h2>Sent with every request</h2>{"".join(instructions)}
<h2>What each turn added to the history</h2>{_timeline(saved.events)}
</main></html>"""


def _text(value: object) -> str:
    """Escape a value for HTML. Every value from a run goes through this function."""
    return html.escape(CONTROL_CODES.sub("", str(value)))


def _received(reply: events.Replied) -> int:
    return reply.tokens.response + reply.tokens.thought


def _json(value: Any) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def _block(kind: str, label: str, body: str, more: str = "") -> str:
    return f'<div class="{kind}"><p class="label">{_text(label)}</p><pre>{_text(body)}</pre>{more}</div>'


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{_text(summary)}</summary><pre>{_text(body)}</pre></details>"


def _instructions(sent: events.Instructed) -> str:
    owner = "" if sent.conversation == events.MAIN else f" of {sent.conversation}"
    tools = [
        {"name": tool.name, "description": tool.description, "parameters": json_schema(tool)}
        for tool in sent.declarations
    ]
    prompt = _folded(f"The system prompt{owner}", sent.system_prompt)
    return prompt + _folded(f"{len(tools)} function declarations{owner}", _json(tools))


def _chart(replies: list[events.Replied]) -> str:
    """One bar for each turn. Widths are percentages, so that the text keeps its size on a phone."""
    tallest = max([1, *(reply.tokens.prompt + _received(reply) for reply in replies)])
    slot, shapes, previous = 100 / max(len(replies), 6), [], dict[str, int]()
    for index, reply in enumerate(replies):
        resent = min(previous.get(reply.conversation, 0), reply.tokens.prompt)
        previous[reply.conversation] = reply.tokens.prompt
        parts = {"resent": resent, "new": reply.tokens.prompt - resent, "received": _received(reply)}
        top, left = 180.0, f'x="{slot * (index + 0.12):.2f}%" width="{slot * 0.76:.2f}%"'
        for kind, count in parts.items():
            top -= (height := 160 * count / tallest)
            title = f"<title>Turn {index + 1}: {count:,} tokens {kind}</title>"
            shapes.append(f'<rect class="{kind}" {left} y="{top:.1f}" height="{height:.1f}">{title}</rect>')
        middle = f'x="{slot * (index + 0.5):.2f}%"'
        if (len(replies) - 1 - index) % (len(replies) // 8 + 1) == 0:  # as many labels as a phone can hold
            shapes.append(f'<text {middle} y="{top - 5:.1f}">{sum(parts.values()):,}</text>')
            shapes.append(f'<text {middle} y="196">{index + 1}</text>')
    legend = {
        "resent": "sent before, and again now",
        "new": "sent for the first time",
        "received": "received",
    }
    keys = "".join(f'<span><i class="{kind}"></i>{words}</span>' for kind, words in legend.items())
    chart = f'<svg role="img" aria-label="Tokens per turn" width="100%" height="200">{"".join(shapes)}</svg>'
    return f'{chart}<p class="legend">{keys}</p>'


def _timeline(saved: list[events.Event]) -> str:
    page, turn = ["<section>"], 0
    for event in saved:
        if isinstance(event, events.Replied):
            turn += 1
            owner = "" if event.conversation == events.MAIN else f"{event.conversation}: "
            cost = f"{owner}{event.tokens.prompt:,} tokens sent, {_received(event):,} received"
            page.append(f"</section><section><h3>Turn {turn} <small>{_text(cost)}</small></h3>")
        page.append(_step(event))
    return "".join([*page, "</section>"])


def _step(event: events.Event) -> str:
    match event:
        case events.Prompted(content):
            return _block("user", "user", text_in(content))
        case events.Replied(content):
            return _model_turn(content)
        case events.Returned(name, text, refused):
            return _block("user", f"user: {'refusal' if refused else 'result'} of {name}", text)
        case events.Changed(_, diff):
            lines = (
                f'<span class="{DIFF_CLASSES.get(x[:1], "")}">{_text(x)}</span>' for x in diff.split("\n")
            )
            body = "\n".join(lines)
            return (
                f'<div class="aside"><p class="label">on disk, not in the history</p><pre>{body}</pre></div>'
            )
        case events.Checked(path, passed, output):
            return _block("aside", f"check {path}: {'passed' if passed else 'failed'}", output)
        case events.Notice(text) | events.Finished(problem=text) if text:
            return _block("aside", "for the person, not in the history", text)
    return ""


def _model_turn(content: types.Content) -> str:
    calls = [f"{call.name}({_json(call.args or {})})" for call in calls_in(content)]
    raw = json.loads(events.to_json(events.Prompted(content)))["content"]
    body = "\n".join(filter(None, [text_in(content).strip(), *calls]))
    return _block("model", "model", body, _folded("As stored, with ids and signatures", _json(raw)))
