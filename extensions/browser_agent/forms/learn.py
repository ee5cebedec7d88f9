"""learn-form-schema: read a form from the DOM, let a model annotate it, and store it as a skill."""

import hashlib
import json
import logging
import time
from asyncio import sleep
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.async_api import TimeoutError

from extensions.browser_agent.browser.chromium import Session
from extensions.browser_agent.browser.hosts import Hosts, address_of, without_query
from extensions.browser_agent.forms.schema import RESOURCE, FormSchema
from extensions.browser_agent.jobs import Report, Work
from extensions.browser_agent.json_model import HostList, Json, JsonModel
from extensions.browser_agent.learning.notes import Note, NoteStore, site_name, slug
from main import run_agent
from runtime.agent import Agent, Turns
from runtime.outcome import CANCELLED, AgentError

SCAN = Path(__file__).with_name("scan.js")
APPEAR_SECONDS = 5  # for a form that a script draws
OPTIONS_SHOWN, NOTES_CHARS = 20, 2000
ANNOTATOR_PROMPT = """\
These are the fields of a web form. Say which fields' options depend on another field's value, as a state \
depends on a country. Answer with JSON alone, in this form:
{"dependsOn": {"FIELD": ["OTHER_FIELD"]}, "notes": "what someone who fills in this form should know"}
"""

log = logging.getLogger(__name__)


class LearnForm(JsonModel):
    url: str
    allowed_hosts: HostList
    form_selector: str | None = None


def learn_form_schema(work: Work, task: LearnForm) -> Report:
    if objection := Hosts(task.allowed_hosts).objection_to(task.url):
        raise AgentError(f"url: {objection}.", status="host_not_allowed")
    with work.session(task.allowed_hosts) as session:
        work.progress(f"Reading the form at {without_query(task.url)}")
        scanned = session.call(_scan, session, task)
    schema = FormSchema.read(scanned | {"url": task.url}, "The form cannot be used", "no_form")
    if work.setup and any(field.type in ("select", "radio") for field in schema.fields):
        schema = _annotate(work, schema)
    if work.cancel.is_set():
        raise AgentError(CANCELLED.problem, status=CANCELLED.status)

    skill = _as_skill(schema, _name_for(schema, work.library.skills))
    work.library.skills.save(skill)
    summary = f"Learned {len(schema.fields)} fields, as {skill.name}."
    if uploads := [field.name for field in schema.fields if field.type == "file"]:
        summary += f" A batch cannot fill in the uploads: {', '.join(uploads)}."
    return Report(status="done", summary=summary, data={"schemaRef": skill.name, "schema": schema.as_json()})


async def _scan(session: Session, task: LearnForm) -> Json:
    page = session.first_page
    if (status := await session.go(page, task.url)) >= 400:
        raise AgentError(f"The page answered with HTTP {status}. Check url.", status="page_error")
    with suppress(TimeoutError):  # scripts may still be fetching a list's options
        await page.wait_for_load_state("networkidle", timeout=APPEAR_SECONDS * 1000)
    deadline = time.monotonic() + APPEAR_SECONDS
    while not (scanned := await page.evaluate(SCAN.read_text("utf-8"), task.form_selector)):
        if time.monotonic() > deadline:
            advice = "Check formSelector." if task.form_selector else "If it is in a frame, give that url."
            raise AgentError(f"The page shows no form. {advice}", status="no_form")
        await sleep(0.2)
    return dict(scanned)


def _annotate(work: Work, schema: FormSchema) -> FormSchema:
    """Only dependsOn and notes are taken from the reply, so a model cannot invent a field or a selector."""
    fields = [
        {"name": field.name, "type": field.type, "label": field.label}
        | {"options": [option.label for option in field.options or []][:OPTIONS_SHOWN]}
        for field in schema.fields
    ]
    with work.run(f"Annotate the form at {without_query(schema.url)}") as run:
        agent = Agent(run.setup.model, ANNOTATOR_PROMPT, turns=Turns(1), emit=run.emit, cancel=run.cancel)
        outcome = run_agent(agent, [], json.dumps(fields, ensure_ascii=False))
        run.finish(outcome)
    try:
        text = outcome.answer
        reply = json.loads(text[text.index("{") : text.rindex("}") + 1])  # it may be in a code fence
        names, annotated = [field.name for field in schema.fields], []
        for field in schema.fields:
            claimed = (reply.get("dependsOn") or {}).get(field.name) or []
            claimed = [claimed] if isinstance(claimed, str) else claimed
            parents = [name for name in names if name in claimed and name != field.name]
            annotated.append(field.model_copy(update={"depends_on": parents or None}))
        notes = str(reply.get("notes") or "")[:NOTES_CHARS] or None
    except (ValueError, AttributeError, TypeError):
        log.warning("The form is stored without notes. %s", outcome.problem or "The model's were malformed.")
        return schema
    return schema.model_copy(update={"fields": annotated, "notes": notes})


def _name_for(schema: FormSchema, skills: NoteStore) -> str:
    """Learning a form again renews its skill. Another form must never take over its schemaRef."""
    host, _ = address_of(schema.url) or ("", 0)
    name = f"sites/{site_name(host)}/forms/{slug(urlsplit(schema.url).path) or slug(schema.name) or 'form'}"
    identity = [schema.url, schema.form_selector]
    stored = old.resources.get(RESOURCE, {}) if (old := skills.get(name)) else None
    if stored is None or [stored.get("url"), stored.get("formSelector")] == identity:
        return name
    return f"{name}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:8]}"


def _as_skill(schema: FormSchema, name: str) -> Note:
    summary = f"The form at {without_query(schema.url)}"
    lines = [f"# {summary}", ""]
    for field in schema.fields:
        lines.append(f"- {field.name} ({field.type}{', required' if field.required else ''}): {field.label}")
    content = "\n".join([*lines, "", schema.notes or ""]).strip()
    return Note(name=name, summary=summary, content=content, resources={RESOURCE: schema.as_json()})
