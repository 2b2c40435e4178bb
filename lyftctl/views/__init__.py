"""Results as text, JSON, Markdown or HTML: the only code that prints."""
