"""The `explore` command."""

from dataclasses import replace

from extensions.planner_agent.explore.exploration import COMMAND, DEFAULT_REPORT, explore
from extensions.planner_agent.explore.survey import Thresholds
from extensions.planner_agent.session import MAX_TURNS
from extensions.planner_agent.setups import make_setup
from runtime.cli.console import Console
from runtime.cli.options import Parser, count
from runtime.outcome import UsageError
from runtime.places import default_folder
from runtime.runs.run import Run


def perform(argv: list[str], console: Console) -> int:
    parser = Parser(prog=COMMAND, description="Write a Markdown report on a folder.", allow_abbrev=False)
    add = parser.add_argument
    add("folder", nargs="?", help="the folder to explore (the working directory)")
    add("--working-dir", metavar="DIR", help="another way to name it")
    add("--focus", metavar="TEXT", help="what the summary should focus on")
    add("--output", metavar="FILE", help=f"where to save the report ({DEFAULT_REPORT} in the folder)")
    size = Thresholds.max_file_size_bytes
    add("--max-file-size-bytes", metavar="N", type=count, default=size, help=f"preview larger files ({size})")
    preview = parser.add_mutually_exclusive_group().add_argument
    preview("--preview-kb", metavar="N", type=count, help="how much of a larger file to preview")
    preview("--preview-lines", metavar="N", type=count, help="the same in lines (50, and 50 KB at most)")
    add("--model", metavar="NAME", help="the model that writes the summary")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server to use in place of Gemini")
    add("--max-iterations", metavar="N", type=count, default=MAX_TURNS, help="turns (%(default)s)")
    add("--verbose", action="store_true", help="show token counts, arguments and results")
    add("--json", action="store_true", help="print one JSON event per line")
    given = parser.parse_args(argv)
    console.verbose = given.verbose
    if given.folder and given.working_dir:
        raise UsageError("Name the folder once: by itself, or with --working-dir.")

    thresholds = Thresholds(given.max_file_size_bytes, given.preview_kb, given.preview_lines)
    setup = make_setup(given.folder or given.working_dir or default_folder(), given.model, given.base_url)
    console.secrets = setup.secrets
    setup = replace(setup, command=COMMAND, prompt=given.focus or "Explore the folder.")
    with Run(setup, console.show) as run:
        explore(run, given.focus, thresholds, given.output, given.max_iterations)
    return console.exit_code
