"""Growing a round's trees on the CPU, with histograms of all features and subtraction."""
