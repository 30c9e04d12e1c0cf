"""Results, on standard output."""

import sys

import click


def show(result: object) -> None:
    import json

    if isinstance(result, str) and not (sys.stdout.encoding or "").lower().startswith("utf"):
        from whyred.render.curve import in_ascii

        result = in_ascii(result)
    click.echo(result if isinstance(result, str) else json.dumps(result, indent=2))
