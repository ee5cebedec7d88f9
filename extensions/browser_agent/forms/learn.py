"""learn-form-schema: read a form from the DOM, let a model annotate it, and store it as a skill."""

import hashlib
import json
import logging
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from playwright.async_api import TimeoutError

from extensions.browser_agent.browser.hosts import Hosts, address_of, without_query
from extensions.browser_agent.forms.page_state import read_page
from extensions.browser_agent.forms.schema import RESOURCE, FormSchema
from extensions.browser_agent.forms.sign_in import FormPage
from extensions.browser_agent.jobs import Report, Work
from extensions.browser_agent.json_model import HostList, JsonModel
from extensions.browser_agent.learning.notes import Note, NoteStore, site_name, slug
from extensions.browser_agent.safety.credentials import Scrubber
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
    credential_id: str | None = None


def learn_form_schema(work: Work, task: LearnForm) -> Report:
    if objection := Hosts(task.allowed_hosts).objection_to(task.url):
        raise AgentError(f"url: {objection}.", status="host_not_allowed")
    credential = work.credential(task.credential_id)
    scrub = Scrubber(credential.values if credential else {}, task.allowed_hosts)
    with work.session(task.allowed_hosts) as session:
        work.progress(f"Reading the form at {without_query(task.url)}")
        try:
            schema, found_at = session.call(_scan, FormPage(session, task.url, credential, work.audit), task)
        except AgentError as error:
            problem = f"{scrub(str(error))} {work.blocked_hosts(session, scrub)}"
            raise AgentError(problem.strip(), status=error.outcome.status) from None
        blocked = work.blocked_hosts(session, scrub)
    if credential:
        schema = _without_secrets(schema, credential.secrets)
    if work.setup and any(field.type in ("select", "radio") for field in schema.fields):
        schema = _annotate(work, schema)
    if work.cancel.is_set():
        raise AgentError(CANCELLED.problem, status=CANCELLED.status)

    skill = _as_skill(schema, _name_for(schema, work.library.skills))
    work.library.skills.save(skill)
    summary = f"Learned {len(schema.fields)} fields, as {skill.name}."
    if uploads := [field.name for field in schema.fields if field.type == "file"]:
        summary += f" A batch cannot fill in the uploads: {', '.join(uploads)}."
    if found_at:
        summary += f" The address led to {scrub(found_at)}, so check that this is the form that you meant."
    data = {"schemaRef": skill.name, "schema": schema.as_json()}
    return Report(status="done", summary=f"{summary} {blocked}".strip(), data=data)


async def _scan(form: FormPage, task: LearnForm) -> tuple[FormSchema, str]:
    """Returns the form, and its page's address if the site redirected to another one."""
    await form.traffic.watch()
    await form.open("input:visible, select, textarea:visible", APPEAR_SECONDS)
    with suppress(TimeoutError):  # scripts may still be fetching a list's options
        await form.page.wait_for_load_state("networkidle", timeout=APPEAR_SECONDS * 1000)
    scanned = await form.page.evaluate(SCAN.read_text("utf-8"), task.form_selector)
    schema = scanned and FormSchema.read(scanned | {"url": task.url}, "The form cannot be used", "no_form")

    fields = schema.fields if schema else []
    state = await read_page(form.page, fields)
    is_redirected = not state.is_at(task.url)
    passwords = {field.name for field in fields if field.type == "password"}
    scanned_sign_in_form = passwords and (is_redirected or passwords.isdisjoint(state.values))
    if scanned_sign_in_form or state.is_sign_in_page(task.url):
        raise form.sign_in_required(state)
    if not schema:
        advice = "Check formSelector." if task.form_selector else "If it is in a frame, give that url."
        raise AgentError(f"The page at {without_query(state.url)} shows no form. {advice}", status="no_form")
    return schema, without_query(state.url) if is_redirected else ""


def _without_secrets(schema: FormSchema, secrets: dict[str, str]) -> FormSchema:
    """A password that is an ordinary word, such as "admin", is left alone, or it would spoil the labels."""
    scrub = Scrubber({name: value for name, value in secrets.items() if not value.isalpha()})
    data = schema.as_json()
    for field in data["fields"]:
        for labelled in [field, *field.get("options", [])]:
            labelled["label"] = scrub(labelled["label"])
    return FormSchema.model_validate(data)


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
