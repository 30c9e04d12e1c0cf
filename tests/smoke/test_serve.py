"""One real run of `serve`."""

from servers import PATHS, get, served


def test_an_empty_history_says_how_to_fill_it_and_nothing_is_written(project):
    with served(project) as client:
        assert all(get(client, path) for path in PATHS)
        assert "whyred ingest junit.xml --server http://127.0.0.1:" in client.get("/").text
        assert client.get("healthz").json() == {"format": 1, "store": "ok", "bot": "off"}
        assert client.post("api/upload").status_code == 403
    assert not (project.path / ".whyred").exists()
