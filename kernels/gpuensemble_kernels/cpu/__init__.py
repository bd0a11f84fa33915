"""CPU kernels. They release the GIL, and their callers supply the threads and the memory."""
