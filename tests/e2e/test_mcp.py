"""The MCP server, through the official client."""

import sys

import anyio
from mcp import Client, StdioServerParameters
from projects import CULPRIT, VICTIM


def talk(project, conversation):
    async def main():
        command = {"command": sys.executable, "args": ["-m", "whyred", "mcp"]}
        async with Client(
            StdioServerParameters(**command, env=project.environment, cwd=project.path)
        ) as client:
            await conversation(client)

    anyio.run(main)
    project.wait_for(lambda: not project.processes())


def test_an_agent_diagnoses_a_failure_and_checks_its_fix(project):
    before, steps = project.plant().files(), []

    async def on_progress(_, __, message):
        steps.append(message)

    async def conversation(client):
        async def ask(tool, **arguments):
            result = await client.call_tool(tool, arguments, progress_callback=on_progress)
            return result.content[0].text if result.is_error else result.structured_content

        tools = {each.name for each in (await client.list_tools()).tools}
        assert tools == {"diagnose", "replay", "triage", "history"}
        found = await ask("diagnose", test=VICTIM, fix=True)
        assert (found["culprits"], found["fix"]["verified"]) == ([CULPRIT], True) and found["next"]
        assert "evidence" not in found and "collecting" in steps and project.files() == before
        assert (await ask("history", test=VICTIM))["diagnoses"][0]["cause"] == "polluted"
        assert (await ask("replay", test=VICTIM))["outcome"] == "failed"
        assert "no replay" in await ask("replay", test="test_vic")
        project.plant("pass")
        assert (await ask("replay", test=VICTIM))["outcome"] == "passed"
        assert "is not a test" in await ask("diagnose", test="--apply")
        assert "Next: pass --commit" in await ask("triage")

    talk(project, conversation)


def test_a_replay_takes_the_id_that_a_monorepos_diagnosis_took(repository):
    (repository.path / "pytest.ini").unlink()
    repository.commit({"api/pytest.ini": "[pytest]", "api/test_a.py": "def test_a(): 1 / 0"})
    repository.commit({"web/pytest.ini": "[pytest]", "web/test_a.py": "def test_a(): pass"})

    async def conversation(client):
        test = {"test": "api/test_a.py::test_a"}
        found = await client.call_tool("diagnose", test | {"quick": True})
        assert found.structured_content["confirmed"]
        replayed = await client.call_tool("replay", test)
        assert not replayed.is_error, replayed.content
        assert replayed.structured_content["outcome"] == "failed"
        assert (await client.call_tool("replay", {"test": "web/test_a.py::test_a"})).is_error

    talk(repository.project, conversation)


def test_a_cancelled_call_leaves_only_the_server(project):
    project.write(test_z="import time\ndef test_victim(): time.sleep(600)")

    async def conversation(client):
        with anyio.CancelScope() as scope:

            async def on_progress(_, __, message):
                if message == "alone":
                    scope.cancel()

            await client.call_tool("diagnose", {"test": VICTIM}, progress_callback=on_progress)
        assert scope.cancelled_caught
        await anyio.to_thread.run_sync(project.wait_for, lambda: len(project.processes()) == 1)
        assert not (await client.call_tool("history", {})).is_error

    talk(project, conversation)
