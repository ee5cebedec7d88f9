"""Runs a Job with its skill and its tenant's data. It always returns a Report, even after an error."""

import logging
import re
from functools import cache
from threading import Event

from playwright.async_api import Error

from extensions.browser_agent.browser.chromium import Chromium, plain
from extensions.browser_agent.jobs import TENANT_NAME, Job, Progress, Report, Work
from extensions.browser_agent.learning.library import EXAMPLE_PRIMERS, Library
from extensions.browser_agent.options import Options
from extensions.browser_agent.safety.audit import Audit
from extensions.browser_agent.safety.once import Record
from extensions.browser_agent.skills import SKILLS
from extensions.common.background import CancelledError
from runtime.events import Emit, ignore
from runtime.outcome import CANCELLED, AgentError, outcome_of
from runtime.runs.setup import Setup

SUMMARY_CHARS = 1000  # in the audit log

log = logging.getLogger(__name__)


class Libraries:
    """Each tenant's library. The primers are added when this process first uses the tenant."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.of = cache(self._open)

    def _open(self, tenant: str) -> Library:
        library = Library(self.options.data / tenant, self.options.embeddings)
        library.seed(filter(None, [self.options.primers, EXAMPLE_PRIMERS]))
        return library

    def all(self) -> list[Library]:
        names = sorted(folder.parent.name for folder in self.options.data.glob("*/skills/"))
        return [self.of(name) for name in names if re.fullmatch(TENANT_NAME, name)]


class JobRunner:
    """A process has one. Any number of threads may call `run` at once."""

    def __init__(
        self, options: Options, chromium: Chromium, setup: Setup | None, listener: Emit = ignore
    ) -> None:
        self.chromium, self.setup, self.listener = chromium, setup, listener
        self.credentials, self.libraries = options.credentials, Libraries(options)

    def run(self, job: Job, progress: Progress = ignore, cancel: Event | None = None) -> Report:
        library = self.libraries.of(job.tenant)
        try:
            audit = Audit(library.audit_folder, job.id, job.skill[:100])
        except OSError as error:
            problem = f"The audit log cannot be written ({error.strerror}). Check BROWSER_AGENT_DATA."
            return Report(status="error", summary=problem)
        chromium, credentials, cancel = self.chromium, self.credentials, cancel or Event()
        work = Work(job, chromium, credentials, library, audit, self.setup, progress, cancel, self.listener)
        try:
            report = _dispatch(work)
        except Exception as error:
            report = _report_of(error, work)
        audit.record("end", status=report.status, summary=audit.without_typed(report.summary)[:SUMMARY_CHARS])
        return report


def _dispatch(work: Work) -> Report:
    job = work.job
    if job.skill not in SKILLS:
        problem = f'There is no skill "{job.skill}". Use one of: {", ".join(SKILLS)}.'
        raise AgentError(problem, status="unknown_skill")
    skill = SKILLS[job.skill]
    given = skill.input.read(job.input, f"Bad input for {job.skill}")
    if job.message and not Record(work.library.folder / "messages" / f"{job.message}.json").claim():
        problem = "This message was run before, and its result is gone. To repeat it, give a new messageId."
        raise AgentError(problem, status="duplicate")
    return skill.perform(work, given)


def _report_of(error: Exception, work: Work) -> Report:
    if outcome := outcome_of(error):
        return Report(status=outcome.status, summary=outcome.problem)
    if isinstance(error, CancelledError) or work.cancel.is_set():
        return Report(status=CANCELLED.status, summary=CANCELLED.problem)
    if isinstance(error, Error):
        return Report(status="browser", summary=f"The browser failed: {plain(error)}.")
    log.error("Task %s failed because of a bug in the agent.", work.job.id, exc_info=error)
    return Report(status="error", summary=f"The agent has a bug ({type(error).__name__}). See its log.")
