"""Growing a round's trees on a GPU, level by level, from work lists that stay on the device."""
