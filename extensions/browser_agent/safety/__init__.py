"""What keeps a task safe: hidden credentials, refused kinds of task, and the audit log."""
