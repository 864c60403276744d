"""How tight and how fast the answers are: the tables of docs/benchmarks.md."""
