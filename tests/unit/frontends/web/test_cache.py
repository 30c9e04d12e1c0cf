"""Pages that are computed in the background."""

import threading

from whyred.frontends.web import cache


def test_a_slow_document_is_returned_while_it_is_refreshed(project, monkeypatch):
    monkeypatch.setattr(cache, "CHEAP", 1e-9)
    made, may_end = [], threading.Event()

    def make():
        assert not made or may_end.wait(100)
        made.append(sum(range(10**6)))
        return {"number": len(made)}

    cached = cache.CachedDocument(make)
    assert cached.get()["number"] == 1
    threading.Thread(target=cached.refresh_forever, daemon=True).start()
    assert cached.get()["number"] == 1
    may_end.set()
    project.wait_for(lambda: cached.get()["number"] > 1)
