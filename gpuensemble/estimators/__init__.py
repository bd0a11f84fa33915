"""Parameters, validation and fitted attributes."""
