"""Training AutoEnsemble's portfolio: every member on every fold."""
