"""The steps of growing a forest that are the same on the CPU and CUDA."""
