"""Secrets in each shape that we mask, and a fixture that resets what has been learned."""

import pytest

from whyred.core.secrets import aliases, masking

S = "HUSH9f3k2x7q"  # Every planted secret starts with these four letters.


URL = "postgresql://ci:{}@db.example.invalid/shop"


SHAPES = {
    "https://h/v1?api_key={}&page=2": "https://h/v1?api_key=***&page=2",
    "https://h/v1?a=1&access_token={} failed": "https://h/v1?a=1&access_token=*** failed",
    "https://h/?X-Amz-Signature={}": "https://h/?X-Amz-Signature=***",
    "https://h/?key={}": "https://h/?key=***",
    "https://h/?next=a%3Ftoken%3D{}": "https://h/?next=a%3Ftoken%3D***",
    "refused Authorization: Basic {}== twice": "refused Authorization: Basic *** twice",
    "Proxy-Authorization: Token {}": "Proxy-Authorization: Token ***",
    "{{'Authorization': 'Digest {}'}}": "{'Authorization': ***}",
    "[(b'authorization', b'Basic {}')]": "[(b'authorization', ***)]",
    "sent Bearer {}": "sent Bearer ***",
    "X-Api-Key: {}": "X-Api-Key: ***",
    "Cookie: theme=dark; id={}": "Cookie: ***",
    "cannot connect: 'host=db password={}'": "cannot connect: 'host=db password=***'",
    "\"host=db password='{} b' user=ci\"": '"host=db password=*** user=ci"',
    "OSError: password={}": "OSError: password=***",
    "password=a,b;c){} next": "password=*** next",
    "password = {}": "password = ***",
    "Server=db;Pwd={};Uid=ci": "Server=db;Pwd=***;Uid=ci",
    "token      = '{}'": "token      = ***",
    "password: str = '{}'": "password: str = ***",
    "os.environ['STRIPE_KEY'] = '{}'": "os.environ['STRIPE_KEY'] = ***",
    "setenv('API_TOKEN', '{}')": "setenv('API_TOKEN', ***)",
    "assert user.password == '{}'": "assert user.password == ***",
    "+  where '{}' = settings.SECRET_KEY": "+  where *** = settings.SECRET_KEY",
    '{{"clientSecret":"{}","n":1}}': '{"clientSecret":***,"n":1}',
    r"'{{\"password\": \"{}\"}}'": r"'{\"password\": ***}'",
    "<password>{}</password>": "<password>***</password>",
    "get(url, auth=('ci', '{}'))": "get(url, auth=(***, ***))",
    "postgresql://ci:{}@db/shop": "postgresql://ci:***@db/shop",
    "redis://:p@s/s#?{}@cache:6379/0 is down": "redis://:***@cache:6379/0 is down",
    "https://{}@h/repo.git": "https://***@h/repo.git",
    "'postgresql://ci:{}'...": "'postgresql://ci:***'...",
    "'postgresql:/...{}@db/shop'": "'postgresql:/...***@db/shop'",
    "deploy --api-token={} -v": "deploy --api-token=*** -v",
    "deploy --password {} -v": "deploy --password *** -v",
    "Command '['deploy', '--token', '{}']'": "Command '['deploy', '--token', ***]'",
    "curl -u ci:{} h": "curl -u ci:*** h",
    "got ghp_{}0123456789": "got ***",
    "-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\nok": "***\nok",
    "t.py::test_x[password={}] - boom": "t.py::test_x[password=***] - boom",
}


@pytest.fixture
def secret_environment(monkeypatch):
    """Forget all known secrets, and yield a function that sets variables as at a new start."""

    def start(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        for cached in (masking.inherited, aliases._variables):
            cached.cache_clear()

    monkeypatch.setattr(masking, "_learned", set())
    monkeypatch.setattr(masking, "_aliases", {})
    start()
    yield start
    start()
