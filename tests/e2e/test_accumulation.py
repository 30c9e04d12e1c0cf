"""Many tests that each leak a little."""


def leaking(project, leak, victim, conftest=""):
    """Twelve cases leak as much as their number says, among tests that do not leak."""
    project.plant("pass", victim, "import app, resource, threading")
    return project.write(
        app=leak,
        conftest=conftest,
        test_m="""
        import app, pytest
        @pytest.mark.parametrize("n", [1] * 10 + [3, 2])
        def test_leak(n):
            for _ in range(n):
                app.leak()
        """,
    )


def assert_accumulation(project, resource):
    answer = project.diagnose()
    assert answer["cause"] == "accumulation", answer
    ranking = [each["test"] for each in answer["contributors"]]
    assert ranking[:2] == ["test_m.py::test_leak[3]", "test_m.py::test_leak[2]"]
    assert len(ranking) == 12 > len(answer["culprits"]) > 1
    assert {each["resource"] for each in answer["contributors"]} == {resource}
    project.assert_replays(answer)
    return answer, {state["name"]: state["written_at"] for state in answer["state"]}


def test_descriptors_that_a_list_keeps_open(project):
    leak = """
        logs = []
        def leak():
            scratch = open("pytest.ini")
            file = open("state.py")
            scratch.close()
            logs.append(file)
    """
    limit = """
        import os, resource
        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))
    """
    leaking(project, leak, "[open('state.py') for _ in range(46)]", limit)
    _, state = assert_accumulation(project, "open files")
    assert state == {"open files": "app.py:4", "app.logs": "app.py:6"}


def test_memory_in_a_dictionary(project):
    leak = "cache = {}\ndef leak():\n    cache[len(cache)] = b'x' * (8 << 20)"
    limit = """
        import resource
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (260 << 20), resource.RLIM_INFINITY))
    """
    leaking(project, leak, "bytearray(190 << 20)", limit)
    answer, state = assert_accumulation(project, "memory")
    assert (answer["symptom"], state) == (
        "out-of-memory",
        {"memory": "app.py:3", "app.cache": "app.py:3"},
    )


def test_threads_that_the_victim_counts(project):
    leak = """
        import threading
        def leak():
            threading.Thread(target=threading.Event().wait, name="poller", daemon=True).start()
    """
    leaking(project, leak, "count = threading.active_count(); assert count < 9")
    assert assert_accumulation(project, "threads")[1] == {"thread poller": "app.py:3"}


def test_one_test_that_uses_it_all_up_is_a_culprit(project):
    leak = "import threading\ndef leak(): threading.Timer(999, int).start()"
    leaking(project, leak, "assert threading.active_count() < 4")
    answer = project.diagnose("--quick")
    assert answer["cause"] == "polluted"


def test_a_list_that_grows_too_long_is_no_resource(project):
    leak = "kept = []\ndef leak(): kept.append(b'x' * (1 << 20))"
    answer = leaking(project, leak, "assert len(app.kept) < 5").diagnose("--quick")
    assert answer["cause"] == "polluted"
