"""Scores a model on MiniWoB++, whose pages each set a small task and mark it themselves.

    uv pip install --no-deps --target /tmp/miniwob miniwob==1.1.0
    uv run --extra browser python -m benchmarks.miniwob /tmp/miniwob/miniwob/html [--scripted]

With --scripted, fixed rules solve ten of the pages. That shows that the tools suffice, and says nothing
of any model.
"""

import re
import sys
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from starlette.applications import Starlette
from starlette.requests import Request as HttpRequest
from starlette.responses import HTMLResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from extensions.browser_agent.browser.chromium import Chromium
from extensions.browser_agent.jobs import Job, Report
from extensions.browser_agent.options import Options, browser_setup
from extensions.browser_agent.runner import JobRunner
from extensions.common.serving import Gate, listen, serving
from extensions.common.workers import Workers
from runtime.cli.console import Console
from runtime.cli.options import Parser
from runtime.models import scripted
from runtime.models.script import Step, call
from runtime.models.scripted import ScriptedRequest
from runtime.outcome import AgentError, UsageError
from runtime.runs.setup import Setup
from runtime.runs.store import runs_folder
from runtime.settings import Settings

INTENT = "Follow the instruction at the top of the page. You have one try: call done once START appears."
# Starts one seeded episode, hides the score from the model, and sends it to us.
SCORING = """<style>#reward-display, #click-canvas { display: none !important }</style><script>
addEventListener('load', () => {
  const endEpisode = core.endEpisode;
  core.endEpisode = (...words) => {
    endEpisode(...words);
    const request = new XMLHttpRequest();
    request.open('POST', `${location.pathname}?reward=${WOB_RAW_REWARD_GLOBAL}`, false);
    request.send();
  };
  Math.seedrandom('SEED');
  core.EPISODE_MAX_TIME = 600000;
  core.startEpisodeReal();
});</script>"""


class ScoredPages:
    """Serves the pages on loopback, and keeps each one's first reward."""

    def __init__(self, html: Path, seed: int = 1) -> None:
        self.html, self.seed = html, seed
        self.rewards: dict[str, float] = {}

    @contextmanager
    def open(self) -> Iterator[None]:
        page = Route("/miniwob/{name}.html", self._page, methods=["GET", "POST"])
        app = Starlette(routes=[page, Mount("/", StaticFiles(directory=self.html))])
        with serving(Gate(app), listen("127.0.0.1", 0), Workers()) as self.url:
            yield

    async def _page(self, request: HttpRequest) -> Response:
        name = request.path_params["name"]
        if request.method == "POST":
            self.rewards.setdefault(name, float(request.query_params["reward"]))
            return Response()
        text = (self.html / "miniwob" / f"{name}.html").read_text("utf-8")
        return HTMLResponse(text + SCORING.replace("SEED", str(self.seed)))

    def play(self, name: str, chromium: Chromium, setup: Setup) -> tuple[float, Report]:
        """Each page gets an empty library, so no page is helped by what another taught."""
        given = {"intent": INTENT, "url": f"{self.url}/miniwob/{name}.html", "maxSteps": 30}
        given |= {"maxSeconds": 600, "allowedHosts": [self.url.removeprefix("http://")]}
        with tempfile.TemporaryDirectory() as scratch:
            runner = JobRunner(Options(Path(scratch)), chromium, setup)
            report = runner.run(Job(id=name, tenant="miniwob", skill="browser-task", input=given))
        return self.rewards.get(name, 0), report


# A rule is given a snapshot, and yields calls. Each yield gives it the snapshot after that call.
Moves = Generator[Step, str, None]


def find(pattern: str, page: str) -> tuple[str, ...]:
    if not (match := re.search(pattern, page.replace('\\"', '"'), re.DOTALL)):
        raise AgentError(f"The snapshot has no {pattern}:\n{page}")
    return match.groups()


def ref(label: str, page: str, nth: int = 0) -> str:
    return str(re.findall(rf"- {re.escape(label)} .*?\[?ref=(\w+)\]", page)[nth])


def submit(page: str) -> Step:
    return call("click", ref=ref('button "Submit"', page))


def click_button(page: str) -> Moves:
    (label,) = find(r'Click on the "(.*?)" button', page)
    yield call("click", ref=ref(f'button "{label}"', page))


def click_link(page: str) -> Moves:
    yield call("click", text=find(r'Click on the link "(.*?)"', page)[0])


def click_checkboxes(page: str) -> Moves:
    (labels,) = find(r"Select (.*?) and click Submit", page)
    for label in labels.split(", ") if labels != "nothing" else []:
        page = yield call("click", ref=ref(f'checkbox "{label}"', page))
    yield submit(page)


def click_option(page: str) -> Moves:
    (label,) = find(r"Select (.*?) and click Submit", page)
    page = yield call("click", ref=ref(f'radio "{label}"', page))
    yield submit(page)


def choose_list(page: str) -> Moves:
    labels = list(find(r"Select (.*?) from the list", page))
    page = yield call("select", ref=ref("combobox", page), options=labels)
    yield submit(page)


def login_user(page: str) -> Moves:
    for nth, text in enumerate(find(r'"(\w+)".*?"(\w+)" into the text fields', page)):
        page = yield call("type", ref=ref("textbox", page, nth), text=text)
    yield call("click", ref=ref('button "Login"', page))


def enter_date(page: str) -> Moves:
    month, day, year = find(r"Enter (\d\d)/(\d\d)/(\d{4})", page)
    page = yield call("type", ref=ref("textbox", page), text=f"{year}-{month}-{day}")
    yield submit(page)


def click_dialog(page: str) -> Moves:
    yield call("click", ref=ref('button "Close"', page))


def read_table(page: str) -> Moves:
    (key,) = find(r"Enter the value of (.*?) into", page)
    (value,) = find(rf'cell "{key}".*?cell "(.*?)"', page)
    page = yield call("type", ref=ref("textbox", page), text=value)
    yield submit(page)


def use_autocomplete(page: str) -> Moves:
    start, end = find(r'starts with "(.*?)"(?: and ends with "(.*?)")?', page)
    yield call("type", ref=ref("textbox", page), text=start)
    page = yield call("wait_for", text="to navigate", seconds=30)
    (item,) = find(rf"listitem.*?\[ref=(\w+)\][^:\n]*: {start}[^\n]*(?<={end or ''})\n", f"{page}\n")
    page = yield call("click", ref=item)
    yield submit(page)


RULES: dict[str, Callable[[str], Moves]] = {
    "click-button": click_button,
    "click-link": click_link,
    "click-checkboxes": click_checkboxes,
    "click-option": click_option,
    "choose-list": choose_list,
    "login-user": login_user,
    "enter-date": enter_date,
    "click-dialog": click_dialog,
    "read-table": read_table,
    "use-autocomplete": use_autocomplete,
}


def scripted_setup(name: str) -> Setup:
    """The rule sees what a real model sees, and nothing else."""

    def play() -> Moves:
        page = yield call("snapshot")
        yield from RULES[name](page)
        yield call("done", summary="The rule has made its moves.")

    moves = play()

    def respond(request: ScriptedRequest) -> Step:
        return moves.send(scripted.last_result(request))

    return Setup(scripted.ScriptedModel([next(moves), *[respond] * 30]), scripted.NAME)


def main() -> int:
    with Console() as console:
        parser = Parser(description="Score a model on MiniWoB++.")
        parser.add_argument("html", type=Path, help="the miniwob package's html folder")
        parser.add_argument("pages", nargs="*", help="only these, such as click-button (all)")
        parser.add_argument("--scripted", action="store_true", help="fixed rules in place of a model")
        parser.add_argument("--seed", type=int, default=1)
        parser.add_argument("--model")
        parser.add_argument("--base-url")
        args = parser.parse_intermixed_args()
        known = [path.stem for path in sorted(args.html.glob("miniwob/*.html"))]
        known = [name for name in known if name in RULES or not args.scripted]
        if not known or set(args.pages) - set(known):
            raise UsageError(f"No such pages in {args.html}. There are: {', '.join(known) or 'none'}.")

        settings, pages, names = Settings.load(), ScoredPages(args.html, args.seed), args.pages or known
        real = None if args.scripted else browser_setup(settings, args)
        solved = 0
        with pages.open(), Options.load(settings).browser() as chromium:
            chromium.start()
            for name in names:
                setup = replace(real or scripted_setup(name), saved_in=runs_folder("miniwob"))
                reward, report = pages.play(name, chromium, setup)
                if report.status == "quota":  # no score is better than one that counts these as misses
                    raise AgentError(f"Stopped at {name}, with {solved} solved: {report.summary}")
                solved += reward == 1
                ending = report.summary if report.status == "error" else report.status
                console.out(f"{name:32}reward {reward:5.2f}  {report.data.get('steps', 0):2} steps  {ending}")
        console.out(f"{setup.model_name}: {solved} of {len(names)} solved in full, with seed {args.seed}")
    return console.exit_code


if __name__ == "__main__":
    sys.exit(main())
