"""Oracles, generated problems and comparisons that the tests share."""
