"""Find the fixtures that a test shares with pytest's whole session, such as Django's database."""

from __future__ import annotations

import sys
from typing import Any

DJANGO_DATABASE = "django_db_setup"  # pytest-django's, which creates and migrates it


def of(item: Any) -> list[str]:
    """Those with parameters are left out, since tests differ in them."""
    fixtures = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    shared = [
        name
        for name in getattr(item, "fixturenames", ())
        if name in fixtures
        and fixtures[name][-1].scope == "session"
        and not fixtures[name][-1].params
    ]
    return shared + [DJANGO_DATABASE] * _asks_for_djangos_database(item)


def are_worth_preparing(item: Any) -> bool:
    """Plugins add session fixtures to every test, but those are quick."""
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    return any(
        name == DJANGO_DATABASE or "-packages" not in _file_of(definitions[name][-1].func)
        for name in of(item)
    )


def django_stage(item: Any) -> int:
    """pytest-django runs tests in a transaction first, then those that flush, then the others."""
    django, kind = sys.modules.get("django.test"), getattr(item, "cls", None)
    if django and kind and issubclass(kind, django.TransactionTestCase):
        return int(not issubclass(kind, django.TestCase))
    marker, names = item.get_closest_marker("django_db"), getattr(item, "fixturenames", ())
    options = (
        [*marker.args[:2], *map(marker.kwargs.get, ("transaction", "reset_sequences"))]
        if marker
        else []
    )
    if any(options) or "transactional_db" in names or "live_server" in names:
        return 1
    return 0 if marker or "db" in names else 2


def _asks_for_djangos_database(item: Any) -> bool:
    """pytest-django requests the fixture only as such a test starts."""
    if "pytest_django" not in sys.modules or not hasattr(item, "get_closest_marker"):
        return False
    return bool(
        item.get_closest_marker("django_db")
        or getattr(getattr(item, "cls", None), "databases", None)
    )


def _file_of(function: Any) -> str:
    return str(getattr(getattr(function, "__code__", None), "co_filename", ""))
