"""The estimators, one module for each family. `_base` has what they share."""
