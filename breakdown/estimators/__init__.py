"""scikit-learn and statsmodels, in and out."""
