"""The tools that steer the work: a to-do list, a question to the user, and the claim to be done."""

from extensions.planner_agent.state import latest, save
from extensions.planner_agent.tools.base import Bench, Builtin
from functions.errors import ToolError
from runtime.outcome import Outcome
from runtime.tools import Result

TODO = "planner.todo"


def write_todo_list(bench: Bench, content: str) -> str:
    save(bench.run, TODO, {"content": content})  # an event, so that it survives --resume
    return read_todo_list(bench)


def read_todo_list(bench: Bench) -> str:
    return str(latest(bench.run.events, TODO).get("content") or "The to-do list is empty.")


def ask_followup_question(bench: Bench, question: str) -> str:
    if bench.ask is None:
        return "Nobody is there to answer. Make the safest assumption, and name it in your answer."
    return bench.ask(f"{question}\nYour answer: ", "") or "The user gave no answer."


def attempt_completion(bench: Bench, result: str) -> Result:
    if not result.strip():
        raise ToolError("result must say what you found or changed")
    return Result("Your answer was handed in.", stop=Outcome("answered", result))


WRITE_TODO_LIST = Builtin(
    "write_todo_list",
    "Replace your to-do list.",
    write_todo_list,
    required={"content": ("string", "The whole list, one item a line: [ ] to do, [x] done.")},
    read_only=True,
    advice="In a task of many steps, keep a list with write_todo_list, and tick items off as you go.",
)
READ_TODO_LIST = Builtin("read_todo_list", "Read your to-do list.", read_todo_list, read_only=True)
ASK_FOLLOWUP_QUESTION = Builtin(
    "ask_followup_question",
    "Ask the user something that no tool can tell you.",
    ask_followup_question,
    required={"question": ("string", "One clear question.")},
    read_only=True,
)
ATTEMPT_COMPLETION = Builtin(
    "attempt_completion",
    "Hand in your final answer. Call it alone, once you have seen the results of your other calls.",
    attempt_completion,
    required={"result": ("string", "What you found or changed, and how you checked it.")},
    read_only=True,
    advice="When the task is done, call attempt_completion.",
)
