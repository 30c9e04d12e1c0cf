"""What the renderers of the CI features share."""


def more_line(hidden: int, template: str = "and {} more") -> list[str]:
    """Return the line that ends a shortened list, or no line if nothing was left out."""
    return [template.format(f"{hidden:,}")] if hidden > 0 else []
