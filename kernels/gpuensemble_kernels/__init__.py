"""Compiled kernels of gpuensemble. Nothing in this package is public."""
