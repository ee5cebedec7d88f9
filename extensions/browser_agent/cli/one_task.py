"""The run command. It makes one Job from the flags and a CSV file, runs it, and prints its Report."""

import argparse
import json
import uuid
from pathlib import Path
from threading import Event

from extensions.browser_agent.forms.batch import stored_schema
from extensions.browser_agent.forms.schema import FormSchema
from extensions.browser_agent.jobs import Job, Report
from extensions.browser_agent.json_model import Json
from extensions.browser_agent.options import Options, browser_setup, check_tenant
from extensions.browser_agent.runner import JobRunner
from extensions.browser_agent.skills import DEFAULT_SKILL, SKILLS
from extensions.common.tables import Table, read_table
from extensions.common.workers import in_thread
from runtime import events
from runtime.cli.console import Console
from runtime.outcome import CANCELLED, EXIT_CODES, AgentError, UsageError
from runtime.runs.setup import Setup
from runtime.settings import Settings

BATCH = "execute-form-batch"


def add_options(parser: argparse.ArgumentParser) -> None:
    """Each flag's `dest` is its field in the skill's input."""
    add = parser.add_argument
    add("intent", nargs="*", help="what you want done, in plain words")
    add("--skill", choices=SKILLS, help=f"{DEFAULT_SKILL}, or with --rows, {BATCH}")
    add("--allow", dest="allowedHosts", metavar="HOST", action="append", required=True, help="repeatable")
    add("--url", help="the page to start at, or the form to learn")
    add("--credential", dest="credentialId", metavar="ID", help="the credential to sign in with")
    add("--tenant", type=check_tenant, default="default", help="whose credentials and skills (%(default)s)")
    add("--json", action="store_true", help="print the result as JSON")

    add = parser.add_argument_group("browser-task").add_argument
    add("--max-steps", dest="maxSteps", metavar="N", help="60, and at most 150")
    add("--max-seconds", dest="maxSeconds", metavar="N", help="120, and at most 600")

    add = parser.add_argument_group("forms").add_argument
    add("--form-selector", dest="formSelector", metavar="CSS", help="which form to learn (the largest)")
    add("--schema-ref", dest="schemaRef", metavar="NAME", help="a learned form")
    add("--schema", metavar="FILE", type=Path, help="or a schema in a JSON file")
    add("--rows", metavar="FILE", type=Path, help="a CSV file whose header names the fields")
    add("--mode", choices=["abort-on-first", "continue"], help="what a bad row does (abort-on-first)")
    add("--success-indicator", dest="successIndicator", metavar="CSS", help="appears when a row is accepted")
    add("--decimal-mark", dest="decimalMark", choices=[".", ","], metavar="MARK", help="a point or a comma")
    add("--accept-confirm", dest="acceptConfirm", metavar="WORDS", action="append", help="say yes to this")
    add("--send-again", dest="sendAgain", action="store_true", help="also the rows of an unfinished run")
    add("--max-row-seconds", dest="maxRowSeconds", metavar="N", help="for each wait in a row (15)")


def run(args: argparse.Namespace, settings: Settings, options: Options, console: Console) -> int:
    skill = args.skill or (BATCH if args.rows else DEFAULT_SKILL)
    fields = {name for offered in SKILLS.values() for name in offered.field_names}
    given = {name: value for name, value in vars(args).items() if name in fields and value}
    given["allowedHosts"] = ",".join(args.allowedHosts)
    if args.intent:
        given["intent"] = " ".join(args.intent)

    def listen(event: events.Event) -> None:
        if isinstance(event, events.Notice):
            console.err(event.text, "yellow")

    setup = _setup_for(skill, args, settings, console)
    with options.browser() as chromium:
        runner = JobRunner(options, chromium, setup, listen)
        table = _read_files(given, args, runner, console) if skill == BATCH else None
        job = Job(id=str(uuid.uuid4()), tenant=args.tenant, skill=skill, input=given)
        cancel = Event()
        # In a thread, so that after Ctrl-C the task can still say which rows it had sent.
        running = in_thread(lambda: runner.run(job, console.err, cancel))
        try:
            report = running.result()
        except KeyboardInterrupt:
            cancel.set()
            report = running.result()
    _show(report, table, console)
    codes = {"done": 0, "invalid_input": EXIT_CODES["usage"], CANCELLED.status: EXIT_CODES["interrupted"]}
    return codes.get(report.status, 1)


def _setup_for(skill: str, args: argparse.Namespace, settings: Settings, console: Console) -> Setup | None:
    try:
        return None if skill == BATCH else browser_setup(settings, args)
    except AgentError as error:
        if skill == DEFAULT_SKILL or isinstance(error, UsageError):
            raise
        console.err("No model is set up, so the schema gets no dependsOn or notes.", "yellow")
        return None


def _read_files(given: Json, args: argparse.Namespace, runner: JobRunner, console: Console) -> Table:
    """Puts the files' contents in place of their names, and returns the table of rows."""
    if not args.rows or bool(args.schema) == bool(args.schemaRef):
        raise UsageError("A batch needs --rows, and either --schema-ref or --schema.")
    if args.schema:
        schema = given["schema"] = _read_schema(args.schema)
    else:
        schema = stored_schema(runner.libraries.of(args.tenant).skills, args.schemaRef)
    table = read_table(args.rows, [name for field in schema.fields for name in (field.name, field.label)])
    for notice in [*table.left_out, *table.doubts]:
        console.err(notice, "yellow")
    if not table.rows:
        raise UsageError(f"{args.rows.name} has a header, but no rows under it.")
    if table.unsure_lines:  # a row that was sent cannot be taken back
        raise UsageError(
            f"Line {table.unsure_lines[0]} of {args.rows.name} may not be a record. Delete it. "
            "If it is a record, send it from a file of its own."
        )
    given["rows"] = [dict(zip(table.header, row, strict=True)) for row in table.rows]
    return table


def _read_schema(path: Path) -> FormSchema:
    try:
        data = json.loads(path.read_bytes())
    except ValueError as error:
        raise UsageError(f"{path} is not JSON: {error}.") from None
    # It may be the whole reply of learn-form-schema, as --json prints it.
    return FormSchema.read(data.get("schema", data) if isinstance(data, dict) else [], str(path), "usage")


def _show(report: Report, table: Table | None, console: Console) -> None:
    lines = table.lines if table else []
    rows = [row | {"line": line} for row, line in zip(report.data.get("rows", []), lines, strict=False)]
    notices = [*table.left_out, *table.doubts] if table else []
    if console.json:
        additions = {name: value for name, value in (("rows", rows), ("notices", notices)) if value}
        console.json_line(json.dumps(report.for_caller() | additions))
        return
    for notice in notices:  # again, since a long batch's progress has pushed them off the screen
        console.out(notice)
    for row in rows:
        if "detail" in row:
            console.out(f"Row {row['row']} (line {row['line']}): {row['status']}: {row['detail']}")
    if report.status == "done":
        console.out(report.summary)
    else:
        console.err(report.summary, "red")
    for key in ("result", "schema"):
        if key in report.data:
            console.out(json.dumps(report.data[key], indent=2, ensure_ascii=False))
