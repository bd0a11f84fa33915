"""Boosting on a sparse table, with histograms that list only their occupied cells."""
