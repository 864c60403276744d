"""Jobs: the store, the dispatchers, the runner and one task per job kind."""
