"""Which servers may be copied. Nothing is connected to: the addresses are for documentation."""

import pytest

from whyred.trials.resources.servers import listeners
from whyred.trials.resources.servers.candidates import OTHER_KIND, Guess, guess


@pytest.mark.parametrize(
    ("consent", "is_allowed"),
    [
        ((), False),
        (("192.0.2.8",), False),
        (("192.0.2.7:6379",), False),
        (("192.0.2.7",), True),
        (("192.0.2.7:5432",), True),
    ],
)
def test_another_machine_needs_consent(consent, is_allowed):
    obstacle = guess("192.0.2.7", 5432, consent).obstacle
    assert (not obstacle) if is_allowed else "--copy-server 192.0.2.7:5432" in obstacle


@pytest.mark.parametrize(
    ("program", "port", "expected"),
    [
        ("postgres", 15432, Guess(is_certain=True)),
        ("docker-proxy", 6379, Guess(is_certain=True)),
        ("", 49153, Guess()),
        ("", 3306, Guess(OTHER_KIND)),
        ("python", 49153, Guess(OTHER_KIND)),
    ],
)
def test_the_program_that_listens_on_this_machine(monkeypatch, program, port, expected):
    monkeypatch.setattr(listeners, "program", lambda *_: program)
    assert guess("127.0.0.1", port, ()) == expected


@pytest.mark.parametrize("program", ["ssh", "kubectl", "cloud-sql-proxy"])
def test_a_tunnel_needs_consent_too(monkeypatch, program):
    monkeypatch.setattr(listeners, "program", lambda *_: program)
    assert "--copy-server" in guess("127.0.0.1", 15432, ()).obstacle
    assert not guess("127.0.0.1", 15432, ("127.0.0.1:15432",)).obstacle
