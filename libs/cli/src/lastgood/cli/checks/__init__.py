"""What `lastgood verify` looks for. Each rule is one statement, so it sees one committed state."""
