"""The model's prompt and tools, and the steps that it takes to answer a question."""
