"""Records and arithmetic written once and compiled for both the CPU and CUDA."""
