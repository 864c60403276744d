"""One module per job kind, named after the kind.

A task module defines either

    run(request, context) -> result

or, if its request's `shard_count()` is positive,

    run_shard(request, index, context) -> JSON value
    merge(request, shards, context) -> result

and may define `warm()`, which compiles or loads its kernels before a worker forks.
"""
