"""CUDA kernels. Importing any of these modules needs numba-cuda."""
