"""Retries and pages, against a stub on loopback."""

from forges import serving

from whyred.forge.clients.api import Api
from whyred.forge.protocol import ForgeError


def pauses_for(*replies):
    replies, pauses = [*replies, (200, {}, b"[1]")], []
    with serving(lambda *_: replies.pop(0)) as url:
        api = Api(url, lambda: None, lambda seconds, _: pauses.append(round(seconds)))
        try:
            return list(api.pages("/a", int)), pauses
        except ForgeError as error:
            return error.status, pauses
        finally:
            api.close()


def test_what_is_tried_again_and_after_how_long():
    secondary = 403, {}, b"You have exceeded a secondary rate limit"
    spent = {"x-ratelimit-remaining": 0, "x-ratelimit-reset": 1}
    assert pauses_for((429, {"retry-after": 7}, b""), (403, spent, b"")) == ([1], [7, 1])
    assert pauses_for(secondary, secondary) == ([1], [60, 120])
    assert pauses_for(*[(502, {}, b"")] * 5) == (502, [1, 2, 4, 8])
    assert pauses_for((403, {}, b"no right")) == (403, [])
    assert pauses_for((200, {}, b"<html>")) == (502, [])
    assert pauses_for(*[(200, {"Link": '</a?page=2>; rel="next"'}, b"[]")] * 2) == (502, [])


def test_the_next_page_is_asked_of_the_same_forge():
    heard = []
    with serving(lambda *asked: heard.append(asked) or (200, {}, b"[]")) as elsewhere:
        first = 200, {"Link": f'<{elsewhere}/a?page=2>; rel="next"'}, b"[0]"
        assert pauses_for(first) == ([0, 1], []) and not heard
