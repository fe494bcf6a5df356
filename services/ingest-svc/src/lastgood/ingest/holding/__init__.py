"""A load is checked before anyone can read it, and a suspicious one waits for a person."""
