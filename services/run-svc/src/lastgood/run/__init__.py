"""Projects, their steps, and repair by AI."""
