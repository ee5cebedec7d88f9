"""Runs in the sandbox in place of a build's main.py: call_directly.py MODULE

Students write the four functions some lessons before their main.py can call them. This small agent does
it for them: it calls the functions of one module as the scripted model asks, and sends the results back.
"""

import json
import os
import sys
from importlib import import_module
from urllib.request import urlopen


def main() -> None:
    module = import_module(sys.argv[1])
    url = f"{os.environ['GOOGLE_GEMINI_BASE_URL']}/v1beta/models/scripted:generateContent"
    history: list[object] = []
    while True:
        with urlopen(url, json.dumps({"contents": history}).encode()) as response:
            call = json.load(response)["candidates"][0]["content"]["parts"][0].get("functionCall")
        if not call:
            return
        result = getattr(module, call["name"])("calculator", *call["args"].values())
        history.append({"role": "user", "parts": [{"functionResponse": {"response": {"result": result}}}]})


if __name__ == "__main__":
    main()
