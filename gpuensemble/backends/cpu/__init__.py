"""Allocates for the CPU kernels and runs them on threads."""
