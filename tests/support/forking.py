"""Run whyred's history and bot commands in forks of one process that has imported them.

Their imports take a second, and a test may run dozens.
"""

import multiprocessing
import subprocess
import sys
import tempfile
from pathlib import Path

PRELOADED = [
    *("whyred.frontends.cli", "whyred.frontends.api.forge", "whyred.frontends.api.history"),
    *("whyred.forge.bot.workflow", "whyred.forge.sync.workflow", "whyred.forge.connect"),
    *("whyred.ci.ingest.workflow", "whyred.ci.triage.workflow", "whyred.ci.trends.workflow"),
    *("alembic.command", "sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql"),
    *("httpx2", "httpcore2"),
]
START = """
import os, sys
os.setsid()
os.chdir(folder)
os.environ.clear()
os.environ.update(environment)
for number, path in enumerate(outputs, 1):
    os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT), number)
sys.argv = ["whyred", *arguments]
"""
READ_AT_START = ("PYTHON", "LC_", "TZ")
MAIN = "from whyred.__main__ import main; main()"


def run_forked(project, *arguments, code=MAIN):
    if any(name.startswith(READ_AT_START) for name in project.environment):
        return project.run(sys.executable, "-c", code, *arguments)
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    with tempfile.TemporaryDirectory() as aside:
        outputs = Path(aside, "out"), Path(aside, "err")
        names = {"folder": project.path, "environment": project.environment}
        names |= {"outputs": outputs, "arguments": list(map(str, arguments))}
        process = context.Process(target=exec, args=(START + code, names))
        process.start()
        process.join()
        printed = (path.read_text("utf-8") for path in outputs)
        return subprocess.CompletedProcess(arguments, process.exitcode, *printed)
