"""The search for witnesses: contaminations that break the model, each confirmed by a refit."""
