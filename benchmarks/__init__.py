"""Speed and memory beside peers. Each benchmark is a module with `main() -> None` that prints a Markdown table."""
