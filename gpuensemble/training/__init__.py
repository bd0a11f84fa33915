"""Training loops, written once for every device."""
