"""Models in other libraries' formats, and as text."""
