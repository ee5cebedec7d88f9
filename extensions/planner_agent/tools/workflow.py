"""The tools that organise the work: a to-do list, a question to the user, and the final answer."""

from extensions.planner_agent.state import latest, save
from extensions.planner_agent.tools.base import ToolContext, ToolDefinition
from functions.errors import ToolError
from runtime.outcome import Outcome
from runtime.tools import Result

TODO = "planner.todo"
BLIND_TOOLS = ("write_todo_list", "read_todo_list", "attempt_completion")  # they read and run nothing


def write_todo_list(context: ToolContext, content: str) -> str:
    save(context.run, TODO, {"content": content})  # it is saved as an event, so --resume finds it
    return read_todo_list(context)


def read_todo_list(context: ToolContext) -> str:
    return str(latest(context.run.events, TODO).get("content") or "The to-do list is empty.")


def ask_followup_question(context: ToolContext, question: str) -> str:
    if context.ask is None:
        return "Nobody is there to answer. Make the safest assumption, and name it in your answer."
    return context.ask(f"{question}\nYour answer: ", "") or "The user gave no answer."


def attempt_completion(context: ToolContext, result: str, command: str = "") -> Result:
    if not result.strip():
        raise ToolError("result must say what you found or changed")
    answer = f"{result}\n\nTo see the result, run: {command}" if command else result
    return Result("Your answer was handed in.", stop=Outcome("answered", answer))


WRITE_TODO_LIST = ToolDefinition(
    "write_todo_list",
    "Replace your to-do list.",
    write_todo_list,
    required={"content": ("string", "The whole list, one item a line: [ ] to do, [x] done.")},
    read_only=True,
    advice="In a task of many steps, keep a list with write_todo_list, and tick items off as you go.",
)
READ_TODO_LIST = ToolDefinition("read_todo_list", "Read your to-do list.", read_todo_list, read_only=True)
ASK_FOLLOWUP_QUESTION = ToolDefinition(
    "ask_followup_question",
    "Ask the user something that no tool can tell you.",
    ask_followup_question,
    required={"question": ("string", "One clear question.")},
    read_only=True,
)
ATTEMPT_COMPLETION = ToolDefinition(
    "attempt_completion",
    "Hand in your final answer. Call it alone, once you have seen the results of your other calls.",
    attempt_completion,
    required={"result": ("string", "What you found or changed, and how you checked it.")},
    optional={"command": ("string", "A command that shows the user the result. It is not run.")},
    read_only=True,
    advice="When the task is done, call attempt_completion.",
)
