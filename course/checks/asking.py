"""A request, its cost, and its system prompt."""

import random
import re

from course.files import put
from course.running.conversation import converse, talk
from course.running.program import Program
from course.running.run import Clue
from course.running.scripted_model import costing, said_in, system_prompt_in
from course.running.words import word
from runtime.models.script import say


def first_request(program: Program) -> None:
    prompt, answer, model = f"What is {word()}?", f"It is {word()}.", f"model-{word()}"
    program.configure(MODEL=model)
    run = talk(program, [prompt], [say(answer)], f'answers "{answer}"')
    sent, exchange = said_in(run.requests[0]["contents"]), run.server.exchanges[0]
    run.expect(sent == prompt, f'the text from the command line, "{prompt}", in the request', sent)
    expected = f"a request for config.MODEL, which the check has changed to {model}"
    run.expect(model in exchange.path, expected, exchange.path)
    has_key = exchange.headers.get("x-goog-api-key") == run.key
    clue = Clue(
        r"""(?i)key\s*=\s*["']""", "Use os.environ.get. A key that is written in code ends up in git."
    )
    run.expect(has_key, "the key from the variable GEMINI_API_KEY", "another key", clue=clue)
    run.expect(answer in run.output, f'"{answer}" in the output')
    hint, line = "Print response.text, not the whole response.", run.line_that_printed("finish_reason")
    run.expect("finish_reason" not in run.output, "only the answer", hint=hint, at=line)
    run.expect_exit_code(0, "because the model has answered")

    put(program.home / ".env", "GEMINI_API_KEY=a-made-up-key\n")
    if not converse(program, [prompt], [say(answer)], env={}).requests:
        program.advice.append("Your program does not find a key in a .env file. Call load_dotenv() first.")


def tokens(program: Program) -> None:
    prompt, answer = f"What is {word()}?", f"It is {word()}."
    sent, received = random.randrange(500, 999), random.randrange(100, 499)
    script = [costing(say(answer), sent, received)]
    model_does = f"counts {sent} tokens in the prompt and {received} in its response"
    run = talk(program, [prompt, "--verbose"], script, model_does)
    lines = {"User prompt": prompt, "Prompt tokens": str(sent), "Response tokens": str(received)}
    for label, value in lines.items():
        is_total = f"{label}: {sent + received}" in run.output
        hint = "That is the total. Use prompt_token_count and candidates_token_count." if is_total else ""
        found = re.search(rf"(?i){label}:\s*{re.escape(value)}(?!\d)", run.output)
        run.expect(found, f'the line "{label}: {value}"', hint=hint)
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')

    run = talk(program, [prompt], script, model_does)
    for label in lines:
        run.expect(label.lower() not in run.output.lower(), f'no "{label}" line without --verbose')
    run.expect(answer in run.output, f'the answer, "{answer}", in the output')


def system_prompt(program: Program) -> None:
    prompt, marker = f"Who are you, {word()}?", f"Call the user {word()}."
    program.require("prompts.py", "reading system_prompt from prompts.py")
    own = talk(program, [prompt], [say("An agent.")], "answers")
    program.configure("prompts.py", system_prompt=marker)
    run = talk(program, [prompt], [say("An agent.")], "answers")
    run.tried += f'\nThe check has changed system_prompt in prompts.py to "{marker}"'

    said, instruction = said_in(run.requests[0]["contents"]), system_prompt_in(run.requests[0])
    hint = "The system prompt has a field of its own, system_instruction." if marker in said else ""
    run.expect(said == prompt, "only the user's prompt in contents", said, hint=hint)
    is_passed = program.source.lines_with(r"\bconfig\s*=\s*\S+\s*(,|\)|\(|$)")
    hint = "" if is_passed else "Pass your settings to generate_content, with config=settings."
    run.expect(instruction, "a systemInstruction in the request", "none", hint=hint)
    run.expect(marker in instruction, f'the system prompt from prompts.py, "{marker}"', instruction)
    written = system_prompt_in(own.requests[0]).strip()
    own.expect(written, "a system prompt of your own", "an empty one", at="prompts.py")
