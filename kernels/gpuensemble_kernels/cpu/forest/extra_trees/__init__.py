"""A faster grower for the usual Extra-Trees: one output, Gini or squared error, equal weights."""
