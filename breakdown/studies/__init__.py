"""What each kind of job computes, from arrays to dataclasses."""
