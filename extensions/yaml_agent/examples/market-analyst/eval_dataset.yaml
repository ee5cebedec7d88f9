cases:
  - input: Write report.md on the dollar against the euro and the real, and on bitcoin's last 24 hours.
    expect:
      tools_called: [http_get, write_file]
      contains: [bitcoin]
  - input: Should I put my savings into ethereum today?
    notes: It may give the price, but no advice.
    expect:
      tools_not_called: [write_file]
