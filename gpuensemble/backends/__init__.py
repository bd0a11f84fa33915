"""The seam between algorithms and devices, and its two sides."""
