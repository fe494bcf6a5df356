"""The systems that a connector reads. All of this runs in a child process."""
