"""The body of each kind of job's report, from its request, its result and its `Subject`."""
