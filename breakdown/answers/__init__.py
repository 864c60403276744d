"""A request and a table in, a result out: the recipes, the gate and verification."""
