"""The flags that start no run: --list-runs, --diff, --undo and the like."""

import json
import shlex
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

from runtime import events
from runtime.cli.console import Console
from runtime.cli.model_test import try_model
from runtime.cli.options import Options
from runtime.cli.prepare import named_folder
from runtime.cli.report import write_report
from runtime.diffs import short_list
from runtime.models.connect import choose, connect
from runtime.outcome import AgentError
from runtime.places import working_folder
from runtime.runs import store
from runtime.runs.files import is_locked, lock_for_changes
from runtime.runs.journal import Journal
from runtime.runs.review import FileDiff, diffs, summary
from runtime.runs.transcript import SavedRun, load
from runtime.runs.undo import Undo
from runtime.settings import Settings
from sandbox.own_files import state_folder


def perform_action(options: Options, console: Console) -> int:
    """Do what `options.action` names, and return the exit code."""
    with suppress(AgentError):  # --undo must work even if the agent's .env is broken
        console.secrets = Settings.load().secrets
    if options.action == "test_model":
        return test_model(options, console)
    if options.action == "list_runs":
        return list_runs(options, console)
    saved = store.find_run(store.runs_folder(), options.run, named_folder(options))
    if options.action == "undo":
        return undo(saved, options, console)
    if options.action == "diff":
        show_diff(saved, console)
    elif options.action == "replay":
        replay(saved, console)
    else:
        write_report(saved, options.report or "", console)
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


def show_diff(saved: SavedRun, console: Console) -> None:
    if store.is_own(saved, store.runs_folder()) and saved.start.folder:
        journal = Journal(saved.path.parent, Path(saved.start.folder))
        files = list(diffs(journal.changes(even_if_undone=True), journal.copies))
        if journal.is_undone:
            console.err("These changes have been undone.", "yellow")
    else:  # a transcript alone has no copies of files, but it has each step's diff
        files = [FileDiff(short_list(step.paths), step.diff) for step in saved.of_type(events.Changed)]
    console.err(summary(files) if files else f"Run {saved.start.run_id} changed no file.")
    diff = "".join(file.text for file in files)
    if console.json:
        console.json_line(json.dumps({"type": "diff", "diff": diff}))
    elif diff:
        console.diff(diff)


def undo(saved: SavedRun, options: Options, console: Console) -> int:
    run_id, folder = saved.start.run_id, working_folder(options.working_dir)
    if not store.is_own(saved, store.runs_folder()):
        raise AgentError("That file is not among your saved runs, so there are no copies to restore from.")
    if saved.start.folder != str(folder):
        flag = shlex.join(["--working-dir", saved.start.folder or ""])
        raise AgentError(f"Run {run_id} worked in another folder. To undo it there, pass {flag}")
    if is_locked(saved.path.parent):
        raise AgentError(f"Run {run_id} is still going. Stop it, or wait until it ends.")
    # If the run was killed, its journal was never closed, and it still has a copy of every file.
    with lock_for_changes(folder), closing(Journal(saved.path.parent, folder)) as journal:
        if not journal.changes():
            reason = "was already undone" if journal.is_undone else "changed no file"
            console.err(f"Nothing to undo: run {run_id} {reason}. For another, see --list-runs and --run.")
            return 0
        # This is outside the run's folder, because removing old runs must never take an only copy.
        undoing = Undo(journal, state_folder() / "undone" / store.new_run_id())
        try:
            undoing.perform()
        finally:
            _report_undo(undoing, console)
    return 1 if undoing.left else 0


def _report_undo(undoing: Undo, console: Console) -> None:
    for path, action in sorted(undoing.done.items()):
        console.out(f"{action} {path}")
    for path, reason in sorted(undoing.left.items()):
        console.out(f"left {path}: {reason}", "yellow")
    for kept in (undoing.kept_secrets, undoing.kept):
        if (kept / "replaced").exists():
            console.out(f"Copies of what was replaced or removed are in {kept / 'replaced'}")
        if (kept / "original").exists():
            console.out(f"What was left is in {kept / 'original'} as it was before the run.")
    if not undoing.is_finished:
        where = f"The run's copies stay in {undoing.copies.folder}"
        console.err(f"The undo is not finished. It is safe to run it again. {where}", "red")
    if console.json:
        result = {"type": "undo", "done": undoing.done, "left": undoing.left, "copies": str(undoing.kept)}
        console.json_line(json.dumps(result))
