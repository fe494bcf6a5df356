"""The lastgood command, and the wiring of both modes."""
