"""Dreams on a cron schedule."""

import logging
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from threading import Event, Thread

from cronsim import CronSim, CronSimError

from extensions.browser_agent.learning.dream import dream
from extensions.browser_agent.learning.library import Library
from extensions.browser_agent.learning.revisions import dreams_folder
from runtime.outcome import AgentError, UsageError
from runtime.runs.setup import Setup

log = logging.getLogger(__name__)


def next_time(cron: str) -> datetime:
    try:
        return next(CronSim(cron, datetime.now(UTC)))
    except (CronSimError, StopIteration) as error:
        problem = f'BROWSER_AGENT_DREAM_CRON is no schedule ({error or "it never comes"}). Try "0 3 * * *".'
        raise UsageError(problem) from None


def start_dreaming(cron: str, libraries: Callable[[], Iterable[Library]], setup: Setup) -> Event:
    """Until the returned event is set, every tenant dreams at each time that `cron` names, in UTC."""
    stop = Event()

    def keep_schedule(due: datetime) -> None:
        while not stop.wait(min(60, (due - datetime.now(UTC)).total_seconds())):
            if datetime.now(UTC) >= due:
                for library in libraries():
                    dream_once(library, setup, due, stop)
                due = next_time(cron)

    Thread(target=keep_schedule, args=[next_time(cron)], daemon=True).start()
    return stop


def dream_once(library: Library, setup: Setup, due: datetime, stop: Event) -> None:
    """Workers that share a folder all wake together. The one that creates the marker dreams."""
    try:
        (dreams_folder(library) / f"{due:%Y%m%d-%H%M%S}.due").touch(exist_ok=False)
        for line in dream(library, setup, stop):
            log.info("Dream of %s: %s", library.folder.name, line)
    except FileExistsError:
        pass
    except (AgentError, OSError) as error:
        log.warning("Dream of %s: %s", library.folder.name, error)
