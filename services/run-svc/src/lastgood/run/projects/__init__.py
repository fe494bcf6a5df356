"""Projects: graphs of steps that each keep their last good result."""
