"""Shows changes, or takes them back: --diff and --undo for a run, /diff and /undo for a chat's prompt."""

import json
import sys
from contextlib import closing
from pathlib import Path

from runtime import events
from runtime.cli import terminal
from runtime.cli.console import Console
from runtime.cli.options import Options, own_command
from runtime.cli.prepare import named_folder
from runtime.diffs import short_list
from runtime.masking import Secrets
from runtime.outcome import AgentError
from runtime.places import working_folder
from runtime.runs import store
from runtime.runs.files import is_locked, lock_for_changes
from runtime.runs.journal import Journal
from runtime.runs.review import FileDiff, diffs, summary
from runtime.runs.run import Run
from runtime.runs.transcript import SavedRun
from runtime.runs.undo import Undo
from sandbox.own_files import state_folder
from sandbox.shell import to_paste


def diff_last_prompt(run: Run, console: Console) -> None:
    journal = run.recorder.journal
    if changes := journal.changes(last_prompt=True):
        _show(list(diffs(changes, journal.copies)), run.secrets, console)
    else:
        undone = journal.records().just_undone
        console.err("The last prompt was undone." if undone else "The last prompt changed no file.")


def undo_last_prompt(run: Run, console: Console) -> None:
    """A problem is only reported, so that the chat goes on."""
    journal = run.recorder.journal
    try:
        if run.log.problem:  # then the journal may not say where the last prompt began
            raise AgentError(f"{run.log.problem}. To take the whole run back, leave the chat and use --undo.")
        if not journal.changes(last_prompt=True):
            reason = "was already undone" if journal.records().just_undone else "changed no file"
            raise AgentError(f"Nothing to undo: the last prompt {reason}.")
        run.recorder.lock_folder()
        _undo(journal, console, last_prompt=True)
    except (AgentError, OSError) as error:
        console.err(str(error), "yellow")


def diff_run(options: Options, console: Console) -> int:
    saved = _find_run(options)
    journal = _journal_of(saved, options)
    if journal is None:  # a transcript alone has no copies of files, but it has each step's diff
        files = [FileDiff(short_list(step.paths), step.diff) for step in saved.of_type(events.Changed)]
    else:
        if not (changes := journal.changes()) and (changes := journal.undone_changes()):
            console.err("These changes have been undone.", "yellow")
        files = list(diffs(changes, journal.copies))
    if not files:
        console.err(f"Run {saved.start.run_id} changed no file.")
        _point_to_last_change(options, console)
    _show(files, Secrets(console.secrets, journal.folder if journal else None), console)
    return 0


def undo_run(options: Options, console: Console) -> int:
    saved, folder = _find_run(options), working_folder(options.working_dir)
    run_id, journal = saved.start.run_id, _journal_of(saved, options)
    if journal is None:
        raise AgentError("That file is not among your saved runs, so there are no copies to restore from.")
    if journal.folder != folder:
        raise AgentError(
            f"Run {run_id} worked in another folder, {journal.folder}. "
            "Name it with --working-dir. If it has moved, name its new place, or move it back."
        )
    if is_locked(saved.path.parent):
        raise AgentError(f"Run {run_id} is still going. Stop it, or wait until it ends.")
    # If the run was killed, its journal was never closed, and it still has a copy of every file.
    with lock_for_changes(folder), closing(journal):
        if journal.changes():
            return _undo(journal, console)
        if journal.undone_changes():
            console.err(f"Nothing to undo: run {run_id} was already undone. For another, see --list-runs.")
        else:
            console.err(f"Nothing to undo: run {run_id} changed no file.")
            _point_to_last_change(options, console)
    return 0


def _find_run(options: Options) -> SavedRun:
    folder = named_folder(options)
    if not options.run and not any(store.runs_in(folder)):
        for run_folder, start in store.starts(store.runs_folder()):
            if start.folder and not Path(start.folder).exists() and Journal(run_folder, folder).fits_folder():
                raise AgentError(
                    f"There is no saved run for {folder}, but it has the changes of a run in {start.folder}. "
                    f"If you renamed that folder, move it back, or use:\n{_command(options, run_folder)}"
                )
    return store.find_run(store.runs_folder(), options.run, folder)


def _journal_of(saved: SavedRun, options: Options) -> Journal | None:
    """If the run's folder has moved, the journal works in the folder that the user named."""
    if not (store.is_own(saved, store.runs_folder()) and saved.start.folder):
        return None
    there = Journal(saved.path.parent, Path(saved.start.folder))
    here = Journal(saved.path.parent, named_folder(options))
    if there.folder == here.folder or (there.folder.exists() and there.fits_folder() is not False):
        return there
    fits = here.fits_folder()
    return here if fits or (fits is None and options.working_dir) else there


def _point_to_last_change(options: Options, console: Console) -> None:
    """We only print the command. The user may not have that run in mind."""
    folder = named_folder(options)
    for run_folder in store.runs_in(folder):
        if not is_locked(run_folder) and Journal(run_folder, folder).changes():
            console.err(f"For the last run that changed files here, use:\n{_command(options, run_folder)}")
            return


def _command(options: Options, run_folder: Path) -> str:
    place = ["--working-dir", str(named_folder(options))] if options.working_dir else []
    return to_paste([*own_command(), *place, "--run", run_folder.name, f"--{options.action}"])


def _show(files: list[FileDiff], secrets: Secrets, console: Console) -> None:
    if files:
        console.err(summary(files))
    exact = "".join(file.text for file in files)
    if (diff := secrets.hide(exact)) != exact:
        console.err("Secret values are masked in this diff, so do not apply it as a patch.", "yellow")
    elif "\ufffd" in diff or terminal.CONTROL_CODES.search(diff.replace("\r\n", "")):
        console.err("This diff cannot show some of the bytes, so do not apply it as a patch.", "yellow")
    if console.json:
        console.json_line(json.dumps({"type": "diff", "diff": diff}))
    elif diff and terminal.is_terminal(sys.stdout):
        console.diff(diff)
    else:  # `git apply` needs each line to end as it does in its file
        *parts, last = diff.split("\r\n")
        for part in parts:
            console.to_stdout(part, end="\r\n")
        console.to_stdout(last, end="")


def _undo(journal: Journal, console: Console, last_prompt: bool = False) -> int:
    # This is outside the run's folder, because removing old runs must never take an only copy.
    undo = Undo(journal, state_folder() / "undone" / store.new_run_id())
    try:
        undo.perform(last_prompt)
    finally:
        _report(undo, console)
    return 1 if undo.left else 0


def _report(undo: Undo, console: Console) -> None:
    for path, action in sorted(undo.done.items()):
        console.out(f"{action} {path}")
    for path, reason in sorted(undo.left.items()):
        console.out(f"left {path}: {reason}", "yellow")
    for kept in (undo.kept_secrets, undo.kept):
        if (kept / "replaced").exists():
            console.out(f"Copies of what was replaced or removed are in {kept / 'replaced'}")
        if (kept / "original").exists():
            console.out(f"What was left is in {kept / 'original'} as it was before.")
    if not undo.is_finished:
        where = f"The run's copies stay in {undo.copies.folder}"
        console.err(f"The undo is not finished. It is safe to run it again. {where}", "red")
    if console.json:
        result = {"type": "undo", "done": undo.done, "left": undo.left, "copies": str(undo.kept)}
        console.json_line(json.dumps(result))
