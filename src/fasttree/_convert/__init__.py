"""Trees to and from scikit-learn's own form."""
