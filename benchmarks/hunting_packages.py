"""Hunt in Flask's, Click's and Jinja's own suites, and run each finding's replay."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from measure import measure
from subjects import Package

BUDGET, TRIES = 120, 5
PACKAGES = [
    Package("flask", "", "3.1.2", ("asgiref", "python-dotenv")),
    Package("click", "", "8.3.0"),
    Package("jinja2", "", "3.1.6", ("trio",)),
]


def replays(package: Package, finding: dict, environment: dict[str, str]) -> bool:
    def fails() -> bool:
        done = subprocess.run(
            finding["replay"], shell=True, cwd=package.folder, env=environment, capture_output=True
        )
        return done.returncode == 1 and finding["test"] in done.stdout.decode()

    return any(fails() for _ in range(TRIES))


def main() -> None:
    print("| Suite | Tests | Seconds | Trials | Findings | Causes | Replayed |")
    print("| --- " * 7 + "|")
    for package in (each for each in PACKAGES if each.name in sys.argv[1:] or not sys.argv[1:]):
        package.prepare()
        shutil.rmtree(package.folder / ".whyred", ignore_errors=True)
        environment = package.environment
        environment["PATH"] += f":{Path(sys.executable).parent}"
        command = ["whyred", "hunt", "--json", "--budget", str(BUDGET), "--python", package.python]
        run = measure(command, package.folder, environment)
        (package.folder.parent / "hunt.json").write_text(run.output)
        answer = json.loads(run.output)
        found = answer["findings"]
        cells = [
            *(f"{package.name} {package.version}", answer["tests"], round(run.seconds)),
            *(answer["trials"], len(found), len({each["group"] for each in found})),
            sum(replays(package, each, environment) for each in found),
        ]
        print(f"| {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    main()
