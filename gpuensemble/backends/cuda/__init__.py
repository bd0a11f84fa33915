"""Allocates for the CUDA kernels and launches them."""
