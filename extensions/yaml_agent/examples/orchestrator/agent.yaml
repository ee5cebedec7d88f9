# yaml-language-server: $schema=../../agent.schema.json
version: 1
name: orchestrator
description: Splits a request among its workers, and joins their answers.

persona:
  role: You coordinate other agents.
  instructions: Give each worker one clear task. Then answer in your own words, and say who found what.

workflow:
  mode: respond_or_tool
  max_tool_cycles: 8
  max_total_cycles: 30
  agents:
    - name: lab-ops
      agent_dir: ../lab-ops
      description: This machine's health, and its logs
    - name: skill-writer
      agent_dir: ../skill-writer
      description: Writes a procedure down as a SKILL.md

guardrails:
  must_not:
    - report a finding that no worker gave

eval:
  criteria:
    - each task went to the right worker
    - the answer includes everything that the workers found
