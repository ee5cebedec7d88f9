"""One Chromium for the process, and for each task a fresh context in it, with a proxy of its own."""

import asyncio
import os
import shutil
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event
from typing import ParamSpec, Self, TypeVar

from playwright.async_api import Browser, BrowserContext, Error, Page, Playwright, Response, async_playwright

from extensions.browser_agent.browser.hosts import Hosts
from extensions.browser_agent.browser.proxy import Proxy
from extensions.common.background import Background
from functions.text import write_atomically
from runtime.outcome import AgentError
from runtime.settings import KEY_NAMES

P = ParamSpec("P")
T = TypeVar("T")

PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
ACTION_SECONDS, LOAD_SECONDS, CLOSE_SECONDS = 10, 30, 10
ERROR_PAGE, ERROR_PAGE_SECONDS = "chrome-error:", 5
STUCK_SECONDS = 90  # a page whose script never ends answers nothing, and some calls have no timeout
FEATURES_OFF = [
    # Parts of a window that nobody sees here. Drawing them would more than double the cost of a context.
    "InitialWebUI,PreloadTopChromeWebUI,WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup",
    "WebUIReloadButton,SpareRendererForSitePerProcess,AutofillServerCommunication",
    # Our list takes the place of Playwright's, so it repeats the ones that Playwright relies on.
    "AvoidUnnecessaryBeforeUnloadCheckSync,DestroyProfileOnBrowserClose,PaintHolding,MediaRouter",
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,LensOverlay,OptimizationHints",
    "NetworkTimeServiceQuerying,AimEnabled,PreconnectToSearch",
]
FLAGS = [
    f"--disable-features={','.join(FEATURES_OFF)}",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-auto-reload",
    # UDP and name look-ups could get past the proxy, so both are off. The proxy looks up the names.
    "--disable-quic",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    # The proxy can follow a connection only if it has one host, and one request at a time.
    "--disable-http2",
]


def plain(error: Error) -> str:
    """Playwright's message without its call log, which repeats what was typed."""
    first_line = error.message.partition("\n")[0]
    words = first_line.partition(": ")[2].removeprefix("Error: ") or first_line
    return words.replace("net::ERR_SOCKS_CONNECTION_FAILED", "no connection could be made").rstrip(".")


@dataclass
class Session:
    """One task's context. Its methods that are not async are for the task's own thread."""

    context: BrowserContext
    first_page: Page
    proxy: Proxy
    background: Background = field(repr=False)
    cancel: Event
    timeout: float = STUCK_SECONDS

    def call(self, function: Callable[P, Awaitable[T]], *args: P.args, **kwargs: P.kwargs) -> T:
        """Await a function on the browser's event loop, unless the task is cancelled first."""
        try:
            action = partial(function, *args, **kwargs)
            return self.background.call(action, timeout=self.timeout, cancel=self.cancel)
        except TimeoutError:
            raise AgentError("The page stopped responding.", status="page_error") from None

    @property
    def has_crashed(self) -> bool:
        return not (self.context.browser and self.context.browser.is_connected())

    async def go(self, page: Page, url: str) -> int:
        """Open an address, and return its HTTP status."""
        if objection := self.proxy.hosts.objection_to(url):
            raise AgentError(f"The page was not opened: {objection}.", status="host_not_allowed")
        earlier = self.proxy.take_refused()
        try:
            response = await _goto(page, url)
        except Error as error:
            if self.proxy.refused and "ERR_SOCKS" in error.message:
                problem = f"The page redirects to {self.proxy.refused[-1]}, which is not in allowedHosts."
                raise AgentError(problem, status="host_not_allowed") from None
            raise AgentError(f"The page did not load: {plain(error)}.", status="page_error") from None
        finally:
            self.proxy.refused[:0] = [host for host in earlier if host not in self.proxy.refused]
        return response.status if response else 200


class Chromium:
    """Starts at the first task, and again after a crash. Any thread may ask it for a session."""

    def __init__(self, program: str = "", *, sandbox: bool = True) -> None:
        self.program = program
        self.sandbox = sandbox and os.geteuid() != 0  # Chromium's own sandbox refuses to run as root
        self.background = Background()
        self.browser: Browser | None = None
        self._playwright: Playwright | None = None
        self._starting = asyncio.Lock()
        self._blocking_proxy = Proxy(Hosts([]))  # for the requests that Chromium itself makes

    def __enter__(self) -> Self:
        self._blocking_proxy_address = self.background.call(self._blocking_proxy.open)
        self._stub_programs = TemporaryDirectory(prefix="agent-smith-browser-")
        return self

    def __exit__(self, *_: object) -> None:
        with self._stub_programs, self.background:
            self.background.call(self._stop)
            self.background.call(_close, self._blocking_proxy)

    def start(self) -> None:
        """Start now, so that a server without a browser says so before its first task."""
        self.background.call(self._running)

    @contextmanager
    def session(self, hosts: Hosts, cancel: Event) -> Iterator[Session]:
        proxy, context = Proxy(hosts), None
        address = self.background.call(proxy.open)
        try:
            # Neither step is cancelled half way, which would leave a context that nobody closes.
            context = self.background.call(self._new_context, address)
            yield Session(context, self.background.call(context.new_page), proxy, self.background, cancel)
        finally:
            with suppress(RuntimeError):  # the process is ending, and has closed the browser already
                self.background.call(_close, proxy, context)

    async def _new_context(self, proxy_address: str) -> BrowserContext:
        async def create(browser: Browser) -> BrowserContext:
            # "<-loopback>" takes away the exception that Chromium makes for this machine.
            return await browser.new_context(
                proxy={"server": proxy_address, "bypass": "<-loopback>"}, accept_downloads=False
            )

        browser = await self._running()
        try:
            context = await create(browser)
        except Exception:  # the browser has died, and Playwright had not noticed yet
            context = await create(await self._running(but_not=browser))
        context.set_default_timeout(ACTION_SECONDS * 1000)
        context.set_default_navigation_timeout(LOAD_SECONDS * 1000)
        return context

    async def _running(self, but_not: Browser | None = None) -> Browser:
        async with self._starting:
            if self.browser is None or self.browser is but_not or not self.browser.is_connected():
                await self._stop()
                self.browser = await self._launch()
            return self.browser

    async def _launch(self) -> Browser:
        self._playwright = await async_playwright().start()
        program = self._find(self._playwright.chromium.executable_path)
        try:
            return await self._playwright.chromium.launch(
                executable_path=program,
                args=FLAGS,
                proxy={"server": self._blocking_proxy_address, "bypass": "<-loopback>"},
                chromium_sandbox=self.sandbox,
                env=_environment(Path(self._stub_programs.name)),
                handle_sigint=False,
            )
        except Error as error:
            advice = "Check that it runs, or name another in BROWSER_AGENT_CHROMIUM."
            if self.sandbox and "sandboxing failed" in error.message:
                advice = "Its sandbox cannot run here. To go without, set BROWSER_AGENT_SANDBOX=off."
            raise AgentError(f"{program} did not start: {plain(error)}. {advice}", status="browser") from None

    def _find(self, bundled: str) -> str:
        candidates = [os.path.expanduser(self.program)] if self.program else [*PROGRAMS, bundled]
        if found := next(filter(None, map(shutil.which, candidates)), None):
            return found
        if self.program:
            problem = f'BROWSER_AGENT_CHROMIUM is "{self.program}", which is not a program. Correct it.'
        else:
            problem = (
                "Chromium was not found. Name it in BROWSER_AGENT_CHROMIUM, or install it with:\n"
                f"{sys.executable} -m playwright install --with-deps --no-shell chromium"
            )
        raise AgentError(problem, status="browser")

    async def _stop(self) -> None:
        browser, playwright, self.browser, self._playwright = self.browser, self._playwright, None, None
        for stop in (browser and browser.close, playwright and playwright.stop):
            if stop:
                with suppress(Exception):  # either may be dead already
                    await asyncio.wait_for(stop(), CLOSE_SECONDS)


async def error_page_shown(page: Page) -> None:
    """Chromium reports a failed navigation before it shows its error page, which would abort the next one."""
    with suppress(Error):
        await page.wait_for_url(lambda url: url.startswith(ERROR_PAGE), timeout=ERROR_PAGE_SECONDS * 1000)


async def _goto(page: Page, url: str) -> Response | None:
    if page.url.startswith(ERROR_PAGE):
        await page.goto("about:blank")  # or a second error page could not be told from the first
    try:
        return await page.goto(url, wait_until="domcontentloaded")
    except Error as error:
        if "net::ERR_" in error.message and "ERR_ABORTED" not in error.message:
            await error_page_shown(page)
        if "interrupted by another navigation" not in error.message:
            raise
    # The old page was just leaving by itself. Our first try is still running, and would abort the second.
    await asyncio.sleep(1)
    return await page.goto(url, wait_until="domcontentloaded")


async def _close(proxy: Proxy, context: BrowserContext | None = None) -> None:
    proxy.close()  # first, so that even a page that hangs can reach nothing more
    if context:
        with suppress(Exception):
            await asyncio.wait_for(context.close(), CLOSE_SECONDS)


def _environment(stub_programs: Path) -> dict[str, str | float | bool]:
    """Our environment without keys and credentials, and with no way to start the desktop's programs."""
    for opener in ("xdg-email", "xdg-open"):  # Chromium hands mailto: and news: links to these
        write_atomically(stub_programs / opener, b"#!/bin/sh\n", 0o700)
    private = ("BROWSER_AGENT_", *KEY_NAMES)
    kept = {name: value for name, value in os.environ.items() if not name.startswith(private)}
    return {**kept, "PATH": os.pathsep.join([str(stub_programs), *os.get_exec_path()])}
