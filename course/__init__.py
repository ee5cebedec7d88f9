"""The course: build the agent yourself, offline, with instant feedback. See docs/course.md."""
