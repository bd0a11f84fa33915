"""Where fits and predictions spend their time, and how fast the kernels run."""
