"""The BROWSER_AGENT_ settings, read and checked."""

import re
from argparse import Namespace
from dataclasses import dataclass, field, replace
from pathlib import Path

from extensions.browser_agent.browser.chromium import Chromium
from extensions.browser_agent.jobs import TENANT_NAME
from extensions.browser_agent.learning.embeddings import Embeddings
from extensions.browser_agent.safety.credentials import CredentialStore
from extensions.common.commands import model_setup
from runtime.outcome import UsageError
from runtime.runs.setup import Setup
from runtime.settings import Settings
from sandbox.own_files import state_folder

COMMAND, DEFAULT_NAME = "agent-smith-browser", "browser"


@dataclass(frozen=True)
class Options:
    data: Path  # a folder for each tenant; workers share it
    chromium: str = ""
    sandbox: bool = True
    credentials: CredentialStore = field(default_factory=CredentialStore)
    primers: Path | None = None
    embeddings: Embeddings | None = None
    dream_cron: str = ""
    amqp_url: str = field(default="", repr=False)
    name: str = DEFAULT_NAME
    public_url: str = ""

    @classmethod
    def load(cls, settings: Settings) -> "Options":
        def get(name: str, default: str = "") -> str:
            return settings.get(f"BROWSER_AGENT_{name}", default)

        def path(name: str) -> Path | None:
            return Path(get(name)).expanduser().absolute() if get(name) else None

        if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", get("NAME", DEFAULT_NAME)):
            raise UsageError("BROWSER_AGENT_NAME may hold only letters, digits, - and _.")
        if (primers := path("PRIMERS")) and not primers.is_dir():
            raise UsageError(f"BROWSER_AGENT_PRIMERS is {primers}, which is not a folder. Correct it.")
        key = settings.key("BROWSER_AGENT_EMBEDDINGS_KEY")
        embeddings = Embeddings(get("EMBEDDINGS_URL"), get("EMBEDDINGS_MODEL"), key)
        return cls(
            data=path("DATA") or state_folder() / "browser",
            chromium=get("CHROMIUM"),
            sandbox=get("SANDBOX").lower() not in ("off", "false", "no", "0"),
            credentials=CredentialStore(get("CREDENTIALS"), path("CREDENTIALS_FILE")),
            primers=primers,
            embeddings=embeddings if embeddings.url and embeddings.model else None,
            dream_cron=get("DREAM_CRON"),
            amqp_url=get("AMQP_URL"),
            name=get("NAME", DEFAULT_NAME),
            public_url=get("PUBLIC_URL"),
        )

    def browser(self) -> Chromium:
        return Chromium(self.chromium, sandbox=self.sandbox)


def browser_setup(settings: Settings, flags: Namespace) -> Setup:
    return replace(model_setup(settings, flags, "browser"), command=COMMAND)


def check_tenant(tenant: str) -> str:
    if not re.fullmatch(TENANT_NAME, tenant):
        raise UsageError("A tenant's name may hold only lower-case letters, digits, - and _.")
    return tenant


def tenants_by_key(settings: Settings) -> dict[str, str]:
    """A tenant may have several keys, so that one can be replaced without a gap."""
    advice = "Set BROWSER_AGENT_KEYS=tenant=key, with a comma before each further pair."
    tenants: dict[str, str] = {}
    for pair in filter(str.strip, settings.get("BROWSER_AGENT_KEYS").split(",")):
        tenant, _, key = map(str.strip, pair.partition("="))
        if not re.fullmatch(r"[!-~]+", key):
            raise UsageError(f"A key is missing, or has a space or a non-ASCII character in it. {advice}")
        if tenants.setdefault(key, check_tenant(tenant)) != tenant:
            raise UsageError(f"{tenants[key]} and {tenant} have the same key. Give each its own.")
    if not tenants:
        raise UsageError(f"Callers need a key. {advice}")
    return tenants
