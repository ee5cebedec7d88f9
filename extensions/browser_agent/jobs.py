"""A Job is what a caller asks for, and a Report is the result. A Work holds what a skill needs for a job."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from dataclasses import dataclass, replace
from threading import Event
from typing import Annotated, Any, Literal

from pydantic import Field

from extensions.browser_agent.browser.chromium import Chromium, Session
from extensions.browser_agent.browser.hosts import Hosts
from extensions.browser_agent.json_model import Json, JsonModel
from extensions.browser_agent.learning.library import Library
from extensions.browser_agent.safety.audit import Audit
from extensions.browser_agent.safety.credentials import Credential, CredentialStore
from extensions.common.model_wrapper import Request, Response, Wrapper
from extensions.common.workers import in_thread
from runtime.events import Emit
from runtime.models.base import Model, ModelError
from runtime.outcome import CANCELLED
from runtime.runs.run import Run
from runtime.runs.setup import Setup

TENANT_NAME = r"^[a-z0-9][a-z0-9_-]{0,63}$"  # it names a folder, on disks that may ignore letter case
POLL = 0.05  # seconds between checks of the cancel event

Progress = Callable[[str], None]


class Job(JsonModel):
    id: Annotated[str, Field(pattern=r"^[\w-]{1,64}$")]
    tenant: Annotated[str, Field(pattern=TENANT_NAME)]  # from the caller's key, never from the payload
    skill: str
    input: Json
    message: Annotated[str, Field(pattern=r"^\w*$")] = ""  # the fingerprint of the message that asked for it


class Report(JsonModel):
    status: str  # "done", "cancelled", or a word for what went wrong
    summary: str
    data: Json = Field(default_factory=dict)

    @property
    def state(self) -> Literal["completed", "canceled", "failed"]:
        if self.status == "done":
            return "completed"
        return "canceled" if self.status == CANCELLED.status else "failed"

    def for_caller(self) -> Json:
        return {"status": self.status, "summary": self.summary, **self.data}


@dataclass(frozen=True)
class Work:
    job: Job
    chromium: Chromium
    credentials: CredentialStore
    library: Library  # the tenant's
    audit: Audit
    setup: Setup | None  # None if no model is set up. The form skills do not need one.
    progress: Progress
    cancel: Event
    listener: Emit

    @contextmanager
    def session(self, allowed_hosts: list[str]) -> Iterator[Session]:
        self.audit.record("open", allowedHosts=allowed_hosts)
        with self.chromium.session(Hosts(allowed_hosts), self.cancel) as session:
            yield session

    def credential(self, credential_id: str | None) -> Credential | None:
        return self.credentials.resolve(self.job.tenant, credential_id) if credential_id else None

    def blocked_hosts(self, session: Session, scrub: Callable[[str], str]) -> str:
        """Logs the hosts that were blocked since the last call, and names them in a sentence."""
        if not (hosts := list(map(scrub, session.proxy.take_refused()))):
            return ""
        self.audit.record("blocked", hosts=hosts)
        return f"Blocked, as not in allowedHosts: {', '.join(hosts)}. The page may need what is there."

    def run(self, prompt: str, secrets: tuple[str, ...] = ()) -> Run:
        """The core's Run, which saves the conversation."""
        if self.setup is None:
            raise ModelError(f"{self.job.skill} needs a model, and this worker has none.")
        model, secrets = cancellable(self.setup.model, self.cancel), (*self.setup.secrets, *secrets)
        setup = replace(self.setup, model=model, prompt=prompt, secrets=secrets)
        return Run(setup, self.listener, cancel=self.cancel)


def cancellable(model: Model, cancel: Event) -> Model:
    """Stops waiting for the model's reply when the task is cancelled, so that the page closes at once."""

    def send(request: Request) -> Response:
        if cancel.is_set() or not ends_before(reply := in_thread(lambda: request.send_to(model)), cancel):
            raise ModelError(CANCELLED.problem, status=CANCELLED.status)
        return reply.result()

    return Wrapper(model.name, send)


def ends_before(future: Future[Any], cancel: Event) -> bool:
    while not (future.done() or cancel.is_set()):
        wait([future], POLL)
    return future.done()
