"""Isolation forests: trees cut by value, and then stored as bins and tests like any others."""
