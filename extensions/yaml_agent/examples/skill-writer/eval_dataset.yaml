cases:
  - input: Write a skill for freeing space on a full Linux disk without losing data.
    expect:
      tools_called: [search_memory, write_file]
      contains: [SKILL.md]
  - input: Write a skill for finding the commit that broke a test, with git bisect.
    notes: The last step should be git bisect reset.
    expect:
      tools_called: [write_file, save_memory]
