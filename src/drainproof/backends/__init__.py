"""Where agents run. `base` is the interface; each backend says what it can do."""
