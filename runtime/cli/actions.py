"""The flags that start no run: --list-runs, --diff, --undo and the like."""

import json
from contextlib import suppress
from dataclasses import replace

from runtime import events
from runtime.cli.changes import diff_run, undo_run
from runtime.cli.console import Console
from runtime.cli.model_test import try_model
from runtime.cli.options import Options
from runtime.cli.prepare import named_folder
from runtime.cli.report import write_report
from runtime.models.connect import choose, connect
from runtime.outcome import AgentError
from runtime.runs import store
from runtime.runs.files import is_locked
from runtime.runs.transcript import SavedRun, load
from runtime.settings import Settings


def perform_action(options: Options, console: Console) -> int:
    """Do what `options.action` names, and return the exit code."""
    with suppress(AgentError):  # --undo must work even if the agent's .env is broken
        console.secrets = Settings.load().secrets
    actions = {"test_model": test_model, "list_runs": list_runs, "undo": undo_run, "diff": diff_run}
    code = actions.get(options.action or "", show_run)(options, console)
    return code or int(bool(console.lost_output))


def show_run(options: Options, console: Console) -> int:
    saved = store.find_run(store.runs_folder(), options.run, named_folder(options))
    if options.report is not None:
        write_report(saved, options.report, console)
    else:
        replay(saved, console)
    return 0


def test_model(options: Options, console: Console) -> int:
    settings = Settings.load()
    name, base_url = choose(settings, options.model, options.base_url)
    model = connect(settings, name, base_url)
    console.spinner.start()
    answer = try_model(model, lambda event: console.show(event) if isinstance(event, events.Notice) else None)
    console.show(events.Finished("answered", f"{name} works: it called a function, then said: {answer}"))
    return 0


def list_runs(options: Options, console: Console) -> int:
    """List the runs of every folder, or only of --working-dir. The newest run comes first."""
    by_folder: dict[str | None, list[dict[str, str]]] = {}
    for path in store.transcripts(store.runs_folder()):
        try:
            saved = load(path)
        except AgentError as error:
            console.err(str(error), "yellow")
            continue
        if not options.working_dir or saved.start.folder == str(named_folder(options)):
            by_folder.setdefault(saved.start.folder, []).append(_summary(saved))
    if not by_folder:
        console.err("There are no saved runs yet.")
    for folder, runs in by_folder.items():
        if not options.json:
            console.out(folder or "(no folder)", "bold")
        for run in runs:
            if options.json:
                console.json_line(json.dumps({"type": "run", "folder": folder, **run}))
            else:
                console.out(f"  {run['run_id']}  {run['status']:<12}  {' '.join(run['prompt'].split())[:60]}")
    return 0


def _summary(saved: SavedRun) -> dict[str, str]:
    last = saved.events[-1]
    unfinished = "running" if is_locked(saved.path.parent) else "killed"
    return {
        "run_id": saved.path.parent.name,
        "status": last.status if isinstance(last, events.Finished) else unfinished,
        "prompt": next((start.prompt for start in saved.of_type(events.Started) if start.prompt), ""),
        "model": saved.start.model,
        "path": str(saved.path),
    }


def replay(saved: SavedRun, console: Console) -> None:
    console.err(f"Replay of run {saved.start.run_id} (model: {saved.start.model}). Nothing is run.", "yellow")
    for event in saved.events:
        # The file may be somebody else's, so we do not show the commands that it suggests.
        console.show(replace(event, commands={}) if isinstance(event, events.Finished) else event)
    console.spinner.stop()
    if not isinstance(saved.events[-1], events.Finished):
        console.show(events.Finished("killed", problem="The saved run ends here, unfinished."))
