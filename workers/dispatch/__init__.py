"""Getting units to workers: rq on Redis, or embedded processes. Only ids and progress travel."""
