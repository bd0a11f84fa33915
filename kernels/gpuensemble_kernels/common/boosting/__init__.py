"""The steps of a boosting round that are the same on both targets."""
