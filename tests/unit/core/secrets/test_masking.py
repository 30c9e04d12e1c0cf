"""Secrets are masked, and ordinary text is left alone."""

import pytest
from planted_secrets import SHAPES, URL, S

from whyred.core.secrets import masking
from whyred.core.secrets.masking import mask, masked

pytestmark = pytest.mark.usefixtures("secret_environment")

ORDINARY = [
    "tests/test_auth.py::test_password",
    "tests/test_auth.py::test_token[abc]",
    "whyred: tests/test_auth.py::test_password: Crash: its process died",
    "tests/test_auth.py:12: in test_token",
    "tests/test_secrets.py:12",
    "tests/test_sort.py::test_by[key=len-auth=basic]",
    "tests/test_x.py::test_y[token=None]",
    "KeyError: 'name'",
    "TokenError: unexpected end",
    "invalid token: expired",
    "--- PASS: TestLogin (0.00s)",
    "max_tokens=512, token_count=3, tokenizer=bert, primary_key=True",
    "def login(user: str, password: str, token: str | None = None):",
    "login(password=password, token=self.token)",
    'token = os.environ["API_TOKEN"]',
    "token = b64encode(user).decode()",
    "password = settings.DEFAULT",
    "def refresh(token: AccessToken) -> None:",
    "password = getpass('Password: ')",
    'url = "https://h/?token=" + token',
    'f"password={password}"',
    '@pytest.mark.parametrize("token", "abc")',
    "['token', 'password', 'name']",
    "python -m pytest --no-token tests --password-file creds.txt --token tests/test_a.py",
    "git+ssh://git@h/repo.git@main http://localhost:8080/@scope/name",
    "PWD=/home/ci/project",
    "Basic authentication needs hf_hub_download_file or sk-learn-examples",
    "tiktoken==0.7.0",
]


@pytest.mark.parametrize(("shape", "expected"), SHAPES.items())
def test_each_shape_is_masked_once(shape, expected):
    assert mask(shape.format(S)) == expected == mask(expected)
    assert mask(f"E   OSError: {shape.format(S)}") == f"E   OSError: {expected}"
    assert masking.holding_secrets(["test_a", shape.format(S)]) == [shape.format(S)]


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_stays(text, secret_environment):
    secret_environment(DB_PASSWORD="password", API_TOKEN="test_auth.py")
    assert mask(text) == text


def test_a_value_from_the_environment_is_masked_whole_or_cut(secret_environment):
    secret_environment(API_TOKEN=f"{S}-middle-{S[::-1]}", DATABASE_URL=URL.format("p4ss-word"))
    assert mask(f"assert '{S}-middle-{S[::-1]}' == 'p4ss-word'") == "assert '***' == '***'"
    assert mask(f"assert '{S[:8]}...{S[::-1][-7:]}' == ''") == "assert '***...***' == ''"


def test_a_document_keeps_its_patch_and_its_keys():
    patch = f"+password = '{S}'\n"
    document = {"fix": {"diff": patch}, "tiktoken": "0.7", "command": ["--token", f"a {S}", "-x"]}
    assert masked(document) == document | {"command": ["--token", "***", "-x"]}
