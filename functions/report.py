"""A function's result is text for the model. Our own code needs facts, and never reads them from the text."""

from sandbox.process import Completed


class Report(str):
    """A string with facts attached. A file's own text may start with "Error:", so text proves nothing."""

    failed = False
    summary = ""  # a few words for a person, such as "3 matches"
    exit_code = 0


def report(text: str, summary: str = "", *, failed: bool = False, exit_code: int = 0) -> Report:
    result = Report(text)
    result.summary, result.failed, result.exit_code = summary, failed, exit_code
    return result


def report_command(done: Completed, what: str = "command") -> Report:
    summary = done.stopped or done.summary or f"exit code {done.code}"
    return report(done.describe(what), summary, exit_code=done.code)


def plural(count: int, noun: str, ending: str = "s") -> str:
    return f"{count:,} {noun}{'' if count == 1 else ending}"
