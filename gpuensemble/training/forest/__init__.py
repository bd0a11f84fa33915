"""Trees that do not depend on one another: single trees, forests and Extra-Trees."""
