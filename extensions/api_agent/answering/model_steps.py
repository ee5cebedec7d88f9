"""Performs a step that the model asked for, and describes the result to the model."""

from dataclasses import replace
from typing import Any

from extensions.api_agent.answering.session import Session
from extensions.api_agent.answering.steps import PAGING_ARGUMENTS, POLL, SQL, Step, without_paging
from extensions.api_agent.paging.pager import Pager, missing_rows
from extensions.api_agent.paging.parameters import SIZE, Paging, find
from extensions.api_agent.sql import views
from extensions.api_agent.sql.tables import Layout
from functions.errors import ToolError
from runtime.settings import MASK
from runtime.tools import Result


def perform_for_model(session: Session, tool: str, /, **arguments: Any) -> Result:
    """This is the function behind each of the model's tools, except search_schema."""
    if MASK in str(arguments):  # it would match no row, and the count would be 0
        raise ToolError(
            f"{MASK} stands for one of the caller's header values, and the data holds the real one. "
            "Use the value from the question, or group or join by the column."
        )
    try:
        return _perform(session, tool, arguments)
    except ToolError as error:
        raise ToolError(session.api.client.shown(str(error))) from None


def _perform(session: Session, tool: str, arguments: dict[str, Any]) -> Result:
    step, tables = _make_step(session, tool, session.clean_arguments(arguments)), session.tables
    name, old_sources, old_pagers = step.table, dict(tables.sources), dict(session.pagers)
    old_rows = tables.count(name) if arguments.get("append") and name in old_sources else 0
    old_calls, old_warnings = len(session.calls), len(session.warnings)
    try:
        session.perform(step)
        notes = session.warnings[old_warnings:] + _notes(name, session.pagers.get(name, []))
        notes = list(map(session.api.client.shown, notes))
        view = views.for_model(tables, name, max(session.limit - len("".join(notes)), 1000), old_rows)
    except ToolError as error:
        tables.sources, session.pagers = old_sources, old_pagers
        if len(session.calls) > old_calls:  # the model must not think that a write failed, and repeat it
            raise ToolError(f"The call succeeded, but its response made no table. {error}") from None
        raise

    is_new = False
    if tool != SQL:
        source = tables.sources[name]
        step = replace(step, layout=source.layout)
        is_new = name not in old_sources or old_sources[name].pages != source.pages
    session.steps.append(step)
    session.sources.append(old_sources)
    session.shown.append("\n".join([*notes, view]))
    return Result(session.shown[-1], changed=is_new)


def _make_step(session: Session, tool: str, arguments: dict[str, Any]) -> Step:
    rows = arguments.get("rows")
    layout = Layout(list(filter(None, rows.split("."))) if rows else None)
    paging = Paging(**{name: arguments[name] for name in PAGING_ARGUMENTS if name in arguments})
    step = Step(tool, without_paging(arguments), layout, paging)
    if tool in (SQL, POLL) or "all_pages" in arguments:
        return step
    # A read that names no page and no page size asks for the whole collection.
    source = session.source(step)
    asks_for_part = find(SIZE, source.given) or any(map(paging.is_position, source.given))
    return replace(step, paging=replace(paging, all_pages=source.is_read_only and not asks_for_part))


def _notes(table: str, pagers: list[Pager]) -> list[str]:
    """What the model must know about a table's latest call, apart from its rows."""
    if not pagers:
        return []
    latest = pagers[-1]
    headers = "; ".join(f"{name}: {value}" for name, value in latest.last.response.headers.items())
    notes = [f"Headers: {headers}"] if headers else []
    if warnings := missing_rows(table, pagers):
        advice = "name the paging parameter, or filter" if latest.paging.all_pages else "set all_pages=true"
        notes += [*warnings, f"If you need every row, {advice}. Otherwise say that the data is partial."]
    elif len(latest.responses) > 1:
        notes.append(f"All {len(latest.responses):,} pages were fetched.")
    return notes
