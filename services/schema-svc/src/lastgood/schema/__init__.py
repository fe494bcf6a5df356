"""Column history, what is breaking, and which readers use a changed column."""
