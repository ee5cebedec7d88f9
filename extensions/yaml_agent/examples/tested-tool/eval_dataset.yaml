cases:
  - input: Write durations.py, which turns "1h30m" or "45s" into seconds and rejects anything else. Test it.
    expect:
      tools_called: [write_file, run_bash]
      contains: [passed]
  - input: Write dedupe.py, a command that prints a CSV file without its repeated rows, in the same order. Test it.
    notes: The tests should include a quoted comma.
    expect:
      tools_called: [write_file, run_bash]
      contains: [passed]
