"""The password in a store's address is read whole and never shown."""

import pytest
from planted_secrets import S

from whyred.ci.history.address import StoreError, shown, url_of


@pytest.mark.parametrize("password", [S, f"a@{S}", f"a/b?c#d:{S}@e", f"1/{S} '[&=]", f"a://{S}"])
def test_a_password_may_hold_any_character(password):
    url = url_of(f"postgres://ci:{password}@db:5432/shop?application_name=a@b")
    assert (url.password, url.query) == (password, {"application_name": "a@b"})
    assert shown(url) == "postgresql://ci:***@db:5432/shop"


@pytest.mark.parametrize(
    "address",
    [f"host=db dbname=shop password={S}", f"password = '{S}/a' host=db", "dbname=shop",
     f"Server=db;Pwd={S}", f"ci:{S}@db/shop", f"postgresql:/ci:{S}@db", f"mysql://ci:p@{S}@db/x",
     f"postgresql://ci:{S}", f"jdbc:postgresql://db/shop?password={S}"],
)  # fmt: skip
@pytest.mark.parametrize("folder", ["", "/project/"])
def test_an_address_that_is_no_path_or_url_is_refused_unseen(folder, address):
    with pytest.raises(StoreError) as caught:
        url_of(folder + address)
    assert S not in str(caught.value) + caught.value.hint


@pytest.mark.parametrize("path", ["/data/user=ci/history.db", r"C:\Users\ci@shop\history.db"])
def test_an_unusual_path_is_still_a_path(path):
    assert url_of(path).database == path
