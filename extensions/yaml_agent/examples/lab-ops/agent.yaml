# yaml-language-server: $schema=../../agent.schema.json
version: 1
name: lab-ops
description: Reports on this machine's health and reads its logs.

persona:
  role: You monitor a lab's server.
  tone: technical and brief

tools:
  - name: collect_system_health
    when_to_use: Whenever the user asks about the server, its memory, its disks or its processes.
    when_not_to_use: For questions about a log.
  - name: read_log_tail
    when_to_use: To see what a log says. Give a filter to find errors in a long log.
  - name: scan_directory
    when_to_use: To learn which logs there are.

access:
  read: [logs] # this is a made-up sample; add /var/log for real logs

workflow:
  mode: respond_or_tool
  max_tool_cycles: 5

guardrails:
  must:
    - take every figure from a tool
  must_not:
    - invent a measurement or a log line

eval:
  criteria:
    - is based on what the tools returned
    - says what to do next, if anything

deployment:
  provider: ollama
  model: qwen3.5:9b
