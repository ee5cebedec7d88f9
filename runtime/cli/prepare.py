"""Turns the command line's options into a Setup: the folder, the model, and the run to resume."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import config
from runtime.cli import demo
from runtime.cli.console import Console
from runtime.cli.options import Options, own_command
from runtime.cli.report import write_report
from runtime.cli.user_input import first_prompt
from runtime.models import scripted
from runtime.models.connect import choose, connect
from runtime.outcome import UsageError
from runtime.places import default_folder, working_folder
from runtime.runs import store
from runtime.runs.setup import CORE, Setup
from runtime.runs.transcript import SavedRun, load
from runtime.settings import KEY_NAMES, Settings
from sandbox import Sandbox
from sandbox.own_files import INSTALLED, env_files
from sandbox.shell import to_paste


@contextmanager
def choose_folder_and_model(
    options: Options, console: Console, command: str = CORE, subcommand: Sequence[str] = ()
) -> Iterator[Setup]:
    """An extension names its own `command`, and the `subcommand` words that come before the flags."""
    if options.demo:
        with _demo(options, console, subcommand) as setup:
            yield setup
        return

    saved_in, saved = store.runs_folder(), None
    if options.resume:
        saved = store.find_run(saved_in, options.run, named_folder(options))
        options = _resuming(options, saved, command, store.is_own(saved, saved_in))
    folder, python = working_folder(options.working_dir), _interpreter(options.python)
    settings = Settings.load()
    console.secrets = settings.secrets
    name, base_url = choose(settings, options.model, options.base_url)
    model = connect(settings, name, base_url)

    if options.no_sandbox:
        console.err("--no-sandbox: scripts can read, change and reach all that you can.", "yellow")
    elif options.allow_network:
        console.err("--allow-network: scripts can reach the network, and send out what they read.", "yellow")
    place = [] if folder == default_folder().resolve() else ["--working-dir", str(folder)]
    prompt, images = first_prompt(options, console)
    if images and command != CORE:
        raise UsageError(f"{command} cannot send an image. Attach only text.")
    yield Setup(
        model,
        name,
        folder,
        prompt,
        base_url,
        command,
        saved_in,
        resumed=saved,
        secrets=settings.secrets,
        images=images,
        read_only=options.read_only,
        chat=options.chat,
        check=None if options.read_only else options.check,
        allow_test_changes=options.allow_test_changes,
        variables=_variables(options),
        ask=console.ask if options.confirm else None,
        ask_at_risk=console.ask if console.can_ask else None,
        timeout=options.timeout or config.TIMEOUT,
        check_timeout=options.timeout or config.CHECK_TIMEOUT,
        max_iterations=options.max_iterations,
        python=python,
        confined=not options.no_sandbox,
        network=options.allow_network,
        agents_md=not options.no_agents_md,
        warn_if_blind=True,
        invocation=(*own_command(), *subcommand, *place),
        resume_flags=_flags_to_repeat(options, python),
    )


def named_folder(options: Options) -> Path:
    """The folder whose saved runs are meant. It need not exist any more."""
    return Path(os.path.realpath(os.path.expanduser(options.working_dir or default_folder())))


def _resuming(options: Options, saved: SavedRun, command: str, is_own: bool) -> Options:
    """Fill in the options from the saved run, where no flag sets them. Sandbox options are never copied."""
    start = saved.start
    if start.command != command:
        raise UsageError(f"That run was made by {start.command}, and only that command can resume it.")
    if is_own and options.working_dir and str(named_folder(options)) != start.folder:
        raise UsageError(f"That run worked in another folder, {start.folder}. Leave out --working-dir.")
    if not is_own and start.base_url and options.base_url is None:
        raise UsageError(
            f"That file's run used the server {start.base_url}, and a file must not choose where your key "
            'and code go. Name a server with --base-url, or pass --base-url "" for Gemini.'
        )
    base_url = (start.base_url or "") if options.base_url is None else options.base_url
    keeps_model = bool(base_url) == bool(start.base_url) and start.model != scripted.NAME
    return replace(
        options,
        prompt=options.prompt or saved.unsent_prompt,
        working_dir=start.folder if is_own else options.working_dir,
        base_url=base_url,
        read_only=options.read_only or (start.read_only and not (options.prompt or options.check)),
        no_agents_md=options.no_agents_md or not start.agents_md,
        allow_test_changes=options.allow_test_changes or (start.allow_test_changes and is_own),
        model=options.model or (start.model if keeps_model else None),
        check=start.check if options.check is None else options.check or None,
    )


def _interpreter(given: str | None) -> Path | None:
    if given is None:
        return None
    if not (found := shutil.which(os.path.expanduser(given))):
        raise UsageError(f'--python "{given}" is not a program. Give a path such as .venv/bin/python.')
    return Path(os.path.abspath(found))  # not resolved: a virtual environment's python is a link


def _variables(options: Options) -> dict[str, str]:
    """What scripts get of the user's environment. The agent's own keys are never among it."""
    ours = {*KEY_NAMES, "AGENT_EXTRA_HEADERS"}
    for name in options.env:
        if name in ours:
            raise UsageError(f"--env {name} would give the agent's own key to scripts. Leave it out.")
        if name not in os.environ:
            raise UsageError(f"--env needs the name of a variable that is set: {name.partition('=')[0]}")
    return {
        name: os.environ[name]
        for name in (os.environ if options.no_sandbox else options.env)
        if name not in ours
    }


def _flags_to_repeat(options: Options, python: Path | None) -> tuple[str, ...]:
    switches = ("verbose", "json", "confirm", "allow_network", "no_sandbox", "chat", "read_only")
    flags = [f"--{name}".replace("_", "-") for name in switches if getattr(options, name)]
    flags += ["--python", str(python)] if python else []
    flags += ["--timeout", f"{options.timeout:g}"] if options.timeout else []
    flags += [word for name in options.env for word in ("--env", name)]
    return tuple(flags)


@contextmanager
def _demo(options: Options, console: Console, subcommand: Sequence[str]) -> Iterator[Setup]:
    with tempfile.TemporaryDirectory(prefix="agent-smith-demo-") as scratch:
        folder, saved_in = demo.broken_calculator(Path(scratch).resolve()), Path(scratch) / "runs"
        console.err(
            "Demo: a scripted model fixes a bug planted in a temporary copy of the calculator.", "yellow"
        )
        with Sandbox(folder) as sandbox:
            if problem := sandbox.problem:
                console.err(f"There is no sandbox here ({problem}); the demo runs only the sample.", "yellow")
        ask = console.ask if options.confirm else None
        setup = Setup(demo.demo_model(), scripted.NAME, folder, demo.PROMPT, saved_in=saved_in, ask=ask)
        setup = replace(setup, max_iterations=options.max_iterations)
        yield replace(setup, check=options.check, confined=not problem, python=Path(sys.executable))
        if options.report:
            write_report(load(store.transcripts(saved_in)[0]), options.report, console)
    where = env_files()[-1] if INSTALLED else ".env (copy .env.example)"
    console.err("The replies were scripted; the loop, the functions and the tests were real.", "yellow")
    console.err(f"For a real model, put your GEMINI_API_KEY in {where} and run:", "yellow")
    console.err(to_paste([*own_command(), *subcommand, "Run the tests, and fix what fails"]))
