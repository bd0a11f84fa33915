"""What the four gradient-boosting estimators share. `booster.py` has their base class."""
