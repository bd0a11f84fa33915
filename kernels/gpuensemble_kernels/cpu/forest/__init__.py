"""Growing a forest on the CPU: a thread grows one tree at a time, depth first."""
