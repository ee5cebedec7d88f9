"""The demo: a scripted model, and a made-up shop for it to call."""
