"""Each route states its permission and calls one operation."""
