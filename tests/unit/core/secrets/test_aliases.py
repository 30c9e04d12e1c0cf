"""The stored names of tests whose ids hold a secret."""

import pytest
from planted_secrets import URL, S

from whyred.core.secrets.aliases import AliasResolver, aliases_of, tagged
from whyred.core.secrets.masking import mask

pytestmark = pytest.mark.usefixtures("secret_environment")


def case(parameter):
    return f"tests/test_db.py::test_login[{parameter}]"


def test_cases_that_are_masked_alike_keep_apart_in_any_order():
    tests = [case(f"password=pw{n}") for n in range(1000)]
    names = aliases_of(tests)
    assert len(set(names.values())) == 1000 and names == aliases_of(tests[::-1])
    assert all(mask(name) == name and "pw" not in name for name in names.values())
    local = AliasResolver(tests)
    assert all(local.find(names[test]) == [test] for test in tests[::20])


def test_aliases_outlast_the_values(secret_environment):
    found = []
    for first, second in (("a1", "z1"), ("z2", "a2")):
        secret_environment(READ_TOKEN=S + first, WRITE_TOKEN=S + second)
        tests = [case(S + first), case(S + second), case(URL.format(first))]
        found.append([aliases_of(tests)[test] for test in tests])
    assert found[0] == found[1] and len(set(found[0])) == 3
    assert found[0][2] == case(URL.format("***"))


def test_a_stored_name_finds_only_its_own_test():
    one, other, url = case("password=one"), case("password=other"), case(URL.format("new"))
    local = AliasResolver([one, other, url, case(S), case("anonymous")])
    assert local.find(one) == local.find(tagged(one)) == [one]
    assert local.find(case("password=gone")) == []
    assert local.find(case(URL.format("old"))) == local.find(case(URL.format("***"))) == [url]
    assert AliasResolver([case(S), case("anonymous")]).find(case("***")) == [case(S)]
    assert AliasResolver([case(S), case("***")]).find(case("***")) == [case("***")]
