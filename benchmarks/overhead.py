"""The agent's own cost: 20 turns against a scripted server with no latency, beside a bare SDK loop."""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from extensions.common.scripted_server import ScriptedServer
from runtime.models.script import call, say

ROOT = Path(__file__).resolve().parent.parent
TURNS, ROUNDS = 20, 15
BARE_LOOP = """
from google import genai
from google.genai import types

client = genai.Client()
path = types.Schema(type="OBJECT", properties={"file_path": types.Schema(type="STRING")})
functions = [types.FunctionDeclaration(name=f"f{n}", description="Reads.", parameters=path) for n in range(4)]
config = types.GenerateContentConfig(system_instruction="Help.", tools=[{"function_declarations": functions}])
history = [types.Content(role="user", parts=[types.Part(text="go")])]
while True:
    response = client.models.generate_content(model="m", contents=history, config=config)
    if not response.function_calls:
        break
    (call,) = response.function_calls
    text = open(call.args["file_path"]).read()
    result = types.FunctionResponse(id=call.id, name=call.name, response={"result": text})
    history.append(response.candidates[0].content)
    history.append(types.Content(role="user", parts=[types.Part(function_response=result)]))
"""


def cost(arguments: list[str], scratch: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one whole process."""
    reads = [call("get_file_content", file_path=f"{n}.txt") for n in range(TURNS - 1)]
    with ScriptedServer([*reads, say("Done.")]) as server:
        env = {"HOME": str(scratch), "GEMINI_API_KEY": "x", "GOOGLE_GEMINI_BASE_URL": server.url}
        env["PYTHONPYCACHEPREFIX"] = str(scratch / "bytecode")
        command = [sys.executable, *arguments]
        process = subprocess.Popen(command, cwd=scratch / "work", env=env, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status or len(server.requests) != TURNS:
        sys.exit("A run did not make its 20 turns.")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (
        1e6 if sys.platform == "darwin" else 1e6 / 1024
    )


def main() -> None:
    agent = [str(ROOT / "main.py"), "go", "--working-dir", ".", "--base-url", "", "--model", "m"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "work").mkdir()
        for n in range(TURNS):
            (scratch / "work" / f"{n}.txt").write_text(f"line of file {n}\n" * 150)
        # The first round only fills the bytecode cache.
        rounds = [(cost(agent, scratch), cost(["-c", BARE_LOOP], scratch)) for _ in range(ROUNDS + 1)][1:]
    ratio = statistics.median(ours[0] / bare[0] for ours, bare in rounds)
    ours_mb, bare_mb = (max(pair[side][1] for pair in rounds) for side in (0, 1))
    print(f"CPU time:    {ratio:.2f}x the bare loop (target 1.15)")
    print(f"Peak memory: {ours_mb:.0f} MB (target 80), {ours_mb / bare_mb:.2f}x the bare loop")


if __name__ == "__main__":
    main()
