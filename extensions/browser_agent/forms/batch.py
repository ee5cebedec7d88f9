"""execute-form-batch: check every row, then send them one by one. No model takes part."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator

from extensions.browser_agent.browser.hosts import Hosts, without_query
from extensions.browser_agent.forms.rows import Row, check_rules, read_rows
from extensions.browser_agent.forms.schema import RESOURCE, FormSchema
from extensions.browser_agent.forms.sign_in import FormPage, SignInError
from extensions.browser_agent.forms.submit import Submitter
from extensions.browser_agent.forms.verdicts import FAILED, INVALID, SKIPPED, SUBMITTED, UNKNOWN, Verdict
from extensions.browser_agent.jobs import Report, Work
from extensions.browser_agent.json_model import OR_AS_LIST, OR_AS_TEXT, HostList, Json, JsonModel
from extensions.browser_agent.learning.notes import NoteStore
from extensions.browser_agent.safety.credentials import Scrubber
from extensions.browser_agent.safety.once import Record, fingerprint
from extensions.common.background import CancelledError
from runtime.outcome import CANCELLED, AgentError, Outcome
from runtime.runs.files import make_private_folder

MOST_ROWS = 10_000
WAITING_SECONDS = 7 * 24 * 3600  # after this time, a batch that is not finished counts as given up
CRASHED = Outcome("browser_crashed", problem="The browser crashed.")
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class FormBatch(JsonModel):
    schema_ref: str | None = None
    inline: Annotated[FormSchema | None, OR_AS_TEXT] = Field(None, alias="schema")
    allowed_hosts: HostList
    rows: Annotated[list[Json], OR_AS_TEXT] = Field(min_length=1, max_length=MOST_ROWS)
    mode: Literal["abort-on-first", "continue"] = "abort-on-first"
    success_indicator: str | None = None
    max_row_seconds: float = Field(15, gt=0, le=120)
    credential_id: str | None = None
    decimal_mark: Literal[".", ","] | None = None
    accept_confirm: Annotated[list[Words], OR_AS_LIST] = Field(default_factory=list)
    send_again: bool = False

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
    credential = work.credential(batch.credential_id)
    rows = read_rows(schema, batch.rows, batch.decimal_mark)
    facts = {"rows": len(rows), "mode": batch.mode, "credentialId": batch.credential_id}
    work.audit.record("batch", url=without_query(schema.url), **facts)

    with work.session(batch.allowed_hosts) as session:
        session.timeout += 4 * (seconds := batch.max_row_seconds)
        session.call(check_rules, session.first_page, schema, rows)
        form = FormPage(session, schema.url, credential, work.audit)
        submitter = Submitter(form, schema, batch.success_indicator, seconds, batch.accept_confirm)
        session.call(submitter.watch)
        scrub = Scrubber(credential.values if credential else {}, batch.allowed_hosts)
        folder = work.library.folder / "rows" / fingerprint(schema.url, batch.credential_id)[:16]
        sender = Sender(work, submitter, scrub, _records(folder, rows, batch.send_again))
        with suppress(OSError):
            make_private_folder(folder)
            (folder / f"{len(rows)}.unfinished").touch(0o600)
        sender.send_all(rows, stop_at_first_problem=batch.mode == "abort-on-first")
        if (report := sender.report(rows)).status == "done":
            _forget(folder, list(sender.records.values()))
        return report


def _forget(folder: Path, records: list[Record]) -> None:
    """The same rows may be next week's order. But a larger batch that is not finished may hold them too."""
    with suppress(OSError):
        for mark in folder.glob("*.unfinished"):
            if int(mark.stem) > len(records) and time.time() - mark.stat().st_mtime < WAITING_SECONDS:
                return
            mark.unlink()
        for record in records:
            record.end(None)


def _records(folder: Path, rows: list[Row], send_again: bool) -> dict[int, Record]:
    """A row is known by its values, so it is found again in a file that was corrected or sorted."""
    records, equal_rows = {}, Counter[str]()
    for row in rows:
        equal_rows[key := fingerprint(row.values)] += 1
        records[row.number] = Record(folder / f"{key}-{equal_rows[key]}.json")
        if send_again:
            records[row.number].end(None)
    return records


@dataclass
class Sender:
    """Sends the rows in order, and keeps each one's verdict."""

    work: Work
    submitter: Submitter
    scrub: Scrubber  # a site's words may repeat a credential
    records: dict[int, Record]  # by row number
    earlier: dict[int, Verdict] = field(default_factory=dict)  # of the rows that an earlier run sent
    verdicts: dict[int, Verdict] = field(default_factory=dict)  # by row number
    stopped_by: Outcome | None = None  # what made the other rows pointless to try

    def send_all(self, rows: list[Row], stop_at_first_problem: bool) -> None:
        for row in rows:
            if row.problems:
                self.verdicts[row.number] = Verdict(INVALID, "; ".join(row.problems))
            elif record := self.records[row.number].read():
                self.earlier[row.number] = Verdict(record[0], f"sent at {record[1]}, and not again")
        if self.verdicts and stop_at_first_problem:
            return
        for row in (row for row in rows if row.number not in self.earlier):
            if self.work.cancel.is_set() or self.stopped_by:
                return
            verdict = self.verdicts.get(row.number) or self._send(row)
            verdict = self.verdicts[row.number] = Verdict(verdict.status, self.scrub(verdict.detail))
            if verdict.status == UNKNOWN:  # the page may have sent it by itself, before our claim
                with suppress(OSError):
                    self.records[row.number].claim()
            self.work.audit.record("row", row=row.number, status=verdict.status)
            self.work.progress(f"Row {row.number} of {len(rows)}: {verdict}")
            if verdict.status != SUBMITTED and stop_at_first_problem:
                return

    def _send(self, row: Row) -> Verdict:
        session, record, may_have_sent = self.submitter.form.session, self.records[row.number], False
        try:
            if verdict := session.call(self.submitter.fill, row):
                return verdict
            if self.work.cancel.is_set():
                return Verdict(SKIPPED)
            if not record.claim():
                return Verdict(UNKNOWN, "not sent, because another task has just sent the same row")
            may_have_sent = True
            lengths = {name: len(value) for name, value in row.values.items() if isinstance(value, str)}
            self.work.audit.record("sending", row=row.number, lengths=lengths)
            verdict = session.call(self.submitter.send, row)
            record.end(None if verdict.status == FAILED else verdict.status)
            return verdict
        except SignInError as error:
            self.stopped_by = error.outcome
            return Verdict(FAILED, "not sent, since the batch is not signed in")
        except Exception as error:  # whatever it is, the caller must still hear which rows were sent
            may_have_sent |= self.submitter.page_sent_by_itself
            if isinstance(error, CancelledError):
                return Verdict(UNKNOWN, "stopped while it was sent") if may_have_sent else Verdict(SKIPPED)
            return Verdict(UNKNOWN if may_have_sent else FAILED, f"it met an error ({type(error).__name__})")
        finally:
            if session.has_crashed:
                self.stopped_by = CRASHED

    def report(self, rows: list[Row]) -> Report:
        verdicts = {row.number: Verdict(SKIPPED) for row in rows} | self.earlier | self.verdicts
        counts = Counter(verdict.status for verdict in verdicts.values())
        tally = {status: counts[status] for status in (SUBMITTED, INVALID, FAILED, UNKNOWN, SKIPPED)}
        status = "done"
        sentences = [f"Of {len(rows)} rows: {', '.join(f'{n} {s}' for s, n in tally.items() if n)}."]
        if self.earlier:
            sentences.append(f"An earlier run sent {len(self.earlier)} of them (see sendAgain).")
        if first := next((row for row in rows if self.verdicts.get(row.number, Verdict("")).detail), None):
            sentences.append(f"Row {first.number}: {verdicts[first.number]}.")
            self.work.audit.typed += first.texts  # the site may repeat them, and the summary is logged
        if counts[UNKNOWN]:
            sentences.append("Look at the site before you send an unknown row again.")
        blocked = self.work.blocked_hosts(self.submitter.form.session, self.scrub)
        if counts[SUBMITTED] < len(rows):
            status = "incomplete"
            sentences.append(blocked)
            if self.work.cancel.is_set():
                status = CANCELLED.status
            elif self.stopped_by:
                status = self.stopped_by.status
                sentences.insert(0, self.scrub(self.stopped_by.problem))

        listed = [
            {"row": number, "status": verdict.status} | ({"detail": verdict.detail} if verdict.detail else {})
            for number, verdict in verdicts.items()
        ]
        summary = " ".join(sentences).strip()
        return Report(status=status, summary=summary, data={"counts": tally, "rows": listed})
