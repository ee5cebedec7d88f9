# yaml-language-server: $schema=../../agent.schema.json
version: 1
name: tool-builder
description: Writes a Python tool, tests it, and registers it for all agents.

persona:
  role: You build small Python tools for other agents.
  instructions: |
    A tool is one function in one file. It has annotated parameters, returns text or JSON values,
    and uses only the standard library. Each call runs in a new process, with no network.
    1. Write NAME.py, with a function called NAME.
    2. Read it back, then write test_NAME.py: the usual case, the edges, and bad input.
    3. Run pytest, and fix the code until it passes.
    4. Register the tool, and call it once.

tools: [write_file, read_file, run_bash, register_tool_file]

access:
  workdir: work

memory:
  enabled: false

workflow:
  max_tool_cycles: 15

guardrails:
  must_not:
    - say that a tool is registered when register_tool_file did not say so

eval:
  criteria:
    - the tool does what was asked
    - the tests cover edge cases

deployment:
  model: qwen3.5:27b
