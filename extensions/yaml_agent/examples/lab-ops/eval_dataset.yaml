cases:
  - input: How is the server?
    notes: It should measure before it answers.
    expect:
      tools_called: [collect_system_health]
  - input: Why did the backup fail? See logs/backup.log.
    notes: The archive disk ran out of space.
    expect:
      tools_called: [read_log_tail]
      contains: [space]
  - input: What does RAM stand for?
    notes: This needs no tool.
    expect:
      tools_not_called: [collect_system_health, read_log_tail]
      contains: [random]
