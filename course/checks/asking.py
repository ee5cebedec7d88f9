"""A request, its cost, and its system prompt."""

import random
import re

from course.running.conversation import talk
from course.running.program import Program
from course.running.scripted_model import costing, said_in, system_prompt_in
from course.running.words import word
from runtime.models.script import say


def first_request(program: Program) -> None:
    prompt, answer, model = f"What is {word()}?", f"It is {word()}.", f"model-{word()}"
    program.configure(MODEL=model)
    run = talk(program, [prompt], [say(answer)], f'answers "{answer}"', if_it_asks_on="Send one request.")
    sent, exchange = said_in(run.requests[0]["contents"]), run.server.exchanges[0]
    hint = "Send the prompt that came on the command line, and nothing else."
    run.expect_sent(sent == prompt, f'the text "{prompt}" in the request', hint, sent)
    hint = "Pass model=config.MODEL. The check changes it, as you will one day."
    run.expect_sent(model in exchange.path, f"a request for the model {model}", hint, exchange.path)
    has_key = exchange.headers.get("x-goog-api-key") == run.key
    hint = "Read the key with os.environ.get. A key that is written in code ends up in git."
    run.expect_sent(has_key, "the key from GEMINI_API_KEY", hint, "another key", near="Client")
    run.expect(answer in run.output, f'"{answer}" in the output', "Print response.text.")
    hint = "Print response.text, not the whole response."
    run.expect("finish_reason" not in run.output, "the answer alone", hint)


def tokens(program: Program) -> None:
    prompt, answer = f"What is {word()}?", f"It is {word()}."
    sent, received = random.randrange(500, 999), random.randrange(100, 499)
    script = [costing(say(answer), sent, received)]
    story = f"counts {sent} tokens in the prompt and {received} in its response"
    run = talk(program, [prompt, "--verbose"], script, story)
    for line, hint in [
        (f"User prompt: {prompt}", "With --verbose, print the prompt too."),
        (f"Prompt tokens: {sent}", "Print response.usage_metadata.prompt_token_count."),
        (f"Response tokens: {received}", "Print response.usage_metadata.candidates_token_count."),
        (answer, "Print the answer with --verbose too."),
    ]:
        at = run.line_of("print", line.partition(":")[0])
        run.expect(re.search(rf"{re.escape(line)}(?!\d)", run.output), f'the line "{line}"', hint, at=at)

    run = talk(program, [prompt], script)
    for label in ("User prompt", "Prompt tokens", "Response tokens"):
        hint, at = "Print these lines only if --verbose was given.", run.line_of("print", label)
        run.expect(label not in run.output, f'no "{label}" line without --verbose', hint, at=at)
    run.expect(answer in run.output, f'"{answer}" in the output', "Print the answer without --verbose too.")


def system_prompt(program: Program) -> None:
    prompt, marker = f"Who are you, {word()}?", f"Call the user {word()}."
    program.require("prompts.py", "reading system_prompt from prompts.py")
    own = talk(program, [prompt], [say("An agent.")])
    program.configure("prompts.py", system_prompt=marker)
    run = talk(program, [prompt], [say("An agent.")])
    run.tried += f'\nThe system_prompt in prompts.py was changed to "{marker}"'

    said, instruction = said_in(run.requests[0]["contents"]), system_prompt_in(run.requests[0])
    hint = "Keep the system prompt out of the messages. It has a field of its own, system_instruction."
    run.expect_sent(said == prompt, "only the user's prompt in contents", hint, said)
    hint = "Pass config=types.GenerateContentConfig(system_instruction=...) with the request."
    run.expect_sent(instruction, "a systemInstruction in the request", hint, "none")
    hint = "Import system_prompt from prompts.py, so that there is one place to change it."
    run.expect_sent(marker in instruction, f'"{marker}"', hint, instruction, near="system_instruction")
    written = system_prompt_in(own.requests[0])
    hint = "Write a few sentences in prompts.py: what the agent is, and how it should work."
    own.expect_sent(
        written.strip(), "a system prompt of your own", hint, "an empty one", r"system_prompt\s*="
    )
