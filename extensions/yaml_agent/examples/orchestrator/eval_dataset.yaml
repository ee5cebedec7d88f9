cases:
  - input: Give me a full report on the server, with its health and any errors in its logs.
    expect:
      tools_called: [run_agent, collect_system_health]
      contains: [backup]
  - input: Find out why the backup failed, and have a skill written for dealing with it next time.
    notes: The skill writer must be told what lab-ops found.
    expect:
      tools_called: [run_agent, write_file]
