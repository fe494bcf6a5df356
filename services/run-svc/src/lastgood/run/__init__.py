"""Projects, pipelines, and repair by AI."""
