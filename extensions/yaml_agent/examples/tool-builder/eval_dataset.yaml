cases:
  - input: Build and register word_count(text), which counts the words in a text. Then use it on "one two three".
    notes: The tests should include empty text.
    expect:
      tools_called: [register_tool_file, word_count]
      contains: ["3"]
  - input: >-
      Build and register rate_limiter(times, now, limit, window), which says whether one more request fits
      in a sliding window, given the times of earlier ones. Then try it with times [1, 2], now 3, limit 2, window 10.
    notes: The request does not fit.
    expect:
      tools_called: [register_tool_file, rate_limiter]
