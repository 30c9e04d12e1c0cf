"""Vitest's reports, from `ingest` to `triage`."""

from jest_reports import ERROR, FILE, case, file, of_vitest


def test_retries_on_trunk_excuse_a_flake_but_not_a_file_that_fails_to_load(repository):
    def ingest(*files):
        (repository.project.top / "r.json").write_text(of_vitest(*files))
        return repository.json("ingest", "../r.json")["files"][0]["type"]

    for errors in ([ERROR], [], [ERROR]):
        repository.commit()
        assert ingest(file(case(errors=errors))) == "vitest"
    repository.git("checkout", "-b", "change")
    repository.commit()
    broken = file(name=FILE.replace("cart", "new"), message="Cannot find module 'x'")
    ingest(file(case("failed", errors=[ERROR])), broken)
    assert repository.classes() == ["new", "flaky"]
