"""The stored form of an estimator: its plain state, older formats, and checks on loading."""
