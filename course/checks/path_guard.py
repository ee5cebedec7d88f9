"""When a function fails its check, finds out whether the mistake is in the path guard that it uses."""

from dataclasses import replace

from course.running.program import Program
from course.running.run import Failure

GUARD = "functions/paths.py"
PATH_PARAMETERS = ("directory", "file_path", "source", "destination")


def blame_the_guard(program: Program, failure: Failure) -> Failure:
    """Ask the learner's `resolve` about the same paths. If it answers wrongly, report that instead."""
    paths = [value for name, value in program.last_keywords.items() if name in PATH_PARAMETERS]
    has_a_line = failure.error or ", line " in failure.where
    if has_a_line or not paths or not (program.home / GUARD).is_file():
        return failure
    for path in paths:
        run = program.try_call("resolve", path, module="paths")
        answer, full = run.ending.data, (program.work / path).resolve()
        is_inside = full.is_relative_to(program.work.resolve())
        if run.ending.kind in ("path", "text"):
            is_right = is_inside and (program.home / answer).resolve() == full
        elif answer == "None":
            is_right = not is_inside
        else:  # this guard has another design than the lesson's, so we cannot judge it alone
            return replace(failure, where=f"{failure.where}, or my_agent/{GUARD}")
        if not is_right:
            expected = (
                f"the path {full}, which is inside" if is_inside else "None, because the path is outside"
            )
            run.tried = f"{failure.tried}\nThat went wrong, so the check tried your guard alone:\n{run.tried}"
            try:
                run.fail(expected, answer, GUARD)
            except Failure as guards_failure:
                return guards_failure
    return failure
