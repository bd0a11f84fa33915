"""Reading users' tables, labels and weights, and binning."""
