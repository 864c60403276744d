"""A model as a linear problem: losses, kernels, the space it is fitted in, and its predictor."""
