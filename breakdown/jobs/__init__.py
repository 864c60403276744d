"""A request and a table in, a result out: a recipe for each kind of job, and how one is run."""
