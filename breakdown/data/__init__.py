"""Tables as jobs see them: features, labels and weights, and how columns became features."""
