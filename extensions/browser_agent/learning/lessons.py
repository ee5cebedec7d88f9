"""Finds notes for a task before it starts, and writes a skill after a success. Errors here fail no task."""

import json
import logging
from collections.abc import Callable

from extensions.browser_agent.json_model import Json
from extensions.browser_agent.learning.library import Library
from extensions.browser_agent.learning.notes import Note, site_name, slug
from main import run_agent
from runtime.agent import Agent, Turns
from runtime.outcome import AgentError
from runtime.runs.run import Run

RECALLED = {"skills": 3, "memories": 5}
NOTE_CHARS = 4000
AUTHOR_PROMPT = """\
A browser task succeeded. From its steps, write a short skill in Markdown that would help with the next task \
of its kind on this site: where to start, which controls to use, in what order, and what to avoid.
The first line is a one-sentence summary. Include no credential, and nothing that was typed into a field.
"""

log = logging.getLogger(__name__)


def known_site_knowledge(library: Library, intent: str, hosts: list[str]) -> dict[str, str]:
    try:
        return {
            note.name: note.content[:NOTE_CHARS]
            for kind, names in library.search(intent, hosts).items()
            for note in library.stores[kind].readable(names[: RECALLED[kind]])
        }
    except Exception as error:
        log.warning("The task goes ahead without site knowledge: %s", error)
        return {}


def learn_from_success(
    run: Run, library: Library, host: str, intent: str, steps: list[Json], scrub: Callable[[str], str]
) -> str | None:
    """One turn without tools. It sees the steps as the audit log has them, without what was typed."""
    site, emit = f"sites/{site_name(host)}", run.emitter("learn")
    author = Agent(run.setup.model, AUTHOR_PROMPT, turns=Turns(1), emit=emit, cancel=run.cancel)
    try:
        outcome = run_agent(author, [], "\n".join([f"Task: {intent}", *map(json.dumps, steps)]))
        if not outcome.answered:
            raise AgentError(outcome.problem)
        name, text = f"{site}/learned/{slug(intent) or 'task'}", scrub(outcome.answer).strip()
        related = [other for other in library.search(intent, [host])["skills"] if other != name]
        summary = text.partition("\n")[0].strip("# ")
        library.skills.save(Note(name=name, summary=summary, content=text, see_also=related[:3]))
    except Exception as error:
        log.warning("No skill was learned from the task: %s", error)
        return None
    return name
