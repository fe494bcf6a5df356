"""Long work, claimed under a lease and fenced by its attempt number. Every accepted job gets an outcome."""
