"""Growing a forest on a GPU: all the trees of a batch together, level by level."""
