"""The pages. Each calls the same API as a script would, as the person who is signed in."""
