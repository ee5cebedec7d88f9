"""execute-form-batch: check every row, then send them one by one. No model takes part."""

from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from extensions.browser_agent.browser.chromium import Session
from extensions.browser_agent.browser.hosts import Hosts, without_query
from extensions.browser_agent.forms.rows import Row, check_rules, read_rows
from extensions.browser_agent.forms.schema import RESOURCE, FormSchema
from extensions.browser_agent.forms.submit import FAILED, SUBMITTED, UNKNOWN, Submitter, Verdict
from extensions.browser_agent.jobs import Report, Work
from extensions.browser_agent.json_model import OR_AS_TEXT, HostList, Json, JsonModel
from extensions.browser_agent.learning.notes import NoteStore
from extensions.common.background import CancelledError
from runtime.outcome import CANCELLED, AgentError

INVALID, SKIPPED = "invalid", "skipped"
MOST_ROWS = 10_000


class FormBatch(JsonModel):
    schema_ref: str | None = None
    inline: Annotated[FormSchema | None, OR_AS_TEXT] = Field(None, alias="schema")
    allowed_hosts: HostList
    rows: Annotated[list[Json], OR_AS_TEXT] = Field(min_length=1, max_length=MOST_ROWS)
    mode: Literal["abort-on-first", "continue"] = "abort-on-first"
    success_indicator: str | None = None
    max_row_seconds: float = Field(15, gt=0, le=120)

    @model_validator(mode="after")
    def _has_one_schema(self) -> Self:
        if (self.schema_ref is None) == (self.inline is None):
            raise ValueError("give either schemaRef or schema")
        return self


def stored_schema(skills: NoteStore, ref: str) -> FormSchema:
    skill = skills.get(ref)
    if skill is None or RESOURCE not in skill.resources:
        problem = f'There is no schema "{ref}". Use the schemaRef that learn-form-schema replied with.'
        raise AgentError(problem, status="unknown_schema")
    return FormSchema.read(skill.resources[RESOURCE], f"The schema {ref} cannot be read", "unreadable")


def execute_form_batch(work: Work, batch: FormBatch) -> Report:
    schema = batch.inline or stored_schema(work.library.skills, batch.schema_ref or "")
    if objection := Hosts(batch.allowed_hosts).objection_to(schema.url):
        raise AgentError(f"The form's url: {objection}.", status="host_not_allowed")
    rows = read_rows(schema, batch.rows)
    work.audit.record("batch", url=without_query(schema.url), rows=len(rows), mode=batch.mode)

    with work.session(batch.allowed_hosts) as session:
        session.call(check_rules, session.first_page, schema, rows)
        verdicts = {row.number: Verdict(INVALID, "; ".join(row.faults)) for row in rows if row.faults}
        if batch.mode == "continue" or not verdicts:
            submitter = Submitter(session, schema, batch.success_indicator, batch.max_row_seconds)
            session.timeout += 2 * batch.max_row_seconds
            session.call(submitter.watch)
            for row in rows:
                if work.cancel.is_set() or session.has_crashed:
                    break
                verdict = verdicts.get(row.number) or _submit(work, session, submitter, row)
                verdicts[row.number] = verdict
                work.audit.record("row", row=row.number, status=verdict.status)
                work.progress(f"Row {row.number} of {len(rows)}: {_in_words(verdict)}")
                if verdict.status != SUBMITTED and batch.mode == "abort-on-first":
                    break
        if blocked := session.proxy.take_refused():
            work.audit.record("blocked", hosts=blocked)
        crashed = session.has_crashed
    results = [verdicts.get(row.number, Verdict(SKIPPED)) for row in rows]
    return _report(results, work.cancel.is_set(), crashed)


def _submit(work: Work, session: Session, submitter: Submitter, row: Row) -> Verdict:
    submitter.may_have_sent = False
    try:
        if verdict := session.call(submitter.fill, row):
            return verdict
        if work.cancel.is_set():
            return Verdict(SKIPPED)
        submitter.may_have_sent = True  # here, since a cancel could overtake `send` on its way
        lengths = {name: len(value) for name, value in row.values.items() if isinstance(value, str)}
        work.audit.record("sending", row=row.number, lengths=lengths)
        return session.call(submitter.send)
    except CancelledError:
        return Verdict(UNKNOWN, "stopped while it was sent") if submitter.may_have_sent else Verdict(SKIPPED)
    except Exception as error:  # whatever it is, the caller must still hear which rows were sent
        return Verdict(
            UNKNOWN if submitter.may_have_sent else FAILED, f"browser error ({type(error).__name__})"
        )


def _in_words(verdict: Verdict) -> str:
    return f"{verdict.status} ({verdict.detail})" if verdict.detail else verdict.status


def _report(results: list[Verdict], cancelled: bool, crashed: bool) -> Report:
    counts = Counter(verdict.status for verdict in results)
    tally = {status: counts[status] for status in (SUBMITTED, INVALID, FAILED, UNKNOWN, SKIPPED)}
    summary = f"Of {len(results)} rows: {', '.join(f'{n} {status}' for status, n in tally.items() if n)}."
    for number, verdict in enumerate(results, 1):
        if verdict.detail:
            summary += f" Row {number}: {_in_words(verdict)}."
            break
    if counts[UNKNOWN]:
        summary += " Look at the site before you send an unknown row again."

    status = "done" if counts[SUBMITTED] == len(results) else "incomplete"
    if status != "done" and cancelled:
        status = CANCELLED.status
    elif status != "done" and crashed:
        status, summary = "browser_crashed", f"The browser crashed. {summary}"
    rows = [
        {"row": number, "status": verdict.status} | ({"detail": verdict.detail} if verdict.detail else {})
        for number, verdict in enumerate(results, 1)
    ]
    return Report(status=status, summary=summary, data={"counts": tally, "rows": rows})
