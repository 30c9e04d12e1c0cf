"""Show a diagnosis as text, Markdown or JSON."""
