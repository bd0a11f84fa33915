"""What gradient boosting needs around its rounds: held-out rows, scores and callbacks."""
