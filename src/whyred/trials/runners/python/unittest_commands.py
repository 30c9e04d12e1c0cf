"""Build the arguments of `python -m unittest` and of Django's `manage.py test` for a trial."""

import os
from pathlib import Path

from whyred.core.ids import Order
from whyred.trials.model.suite import Configuration, Setup
from whyred.trials.model.trial import Trial


def program(setup: Setup) -> tuple[str, ...]:
    """Return what follows `python` in the runner's command."""
    if setup.runner != "django":
        return "-m", setup.runner
    script = manage_script(setup.project)
    return (os.path.relpath(script), "test") if script else ("-m", "django", "test")


def manage_script(project: Path) -> Path | None:
    folders = (each for each in (Path.cwd(), *Path.cwd().parents) if each.is_relative_to(project))
    return next(filter(Path.is_file, (folder / "manage.py" for folder in folders)), None)


def for_the_suite(setup: Setup) -> tuple[str, ...]:
    """unittest's discovery does not look into a folder that is not a package."""
    is_unreachable = Path("tests").is_dir() and not Path("tests", "__init__.py").exists()
    if setup.runner == "unittest" and not setup.arguments and is_unreachable:
        return "discover", "-s", "tests"
    return setup.arguments


def plain_arguments(tests: Order, files: Order, configuration: Configuration) -> Order:
    """There is no way to import a file without its tests, so such a trial will not run."""
    own = tests[-1].partition("::")[0]
    names = [name for file in files for name in (tests if file == own else (file,))] or tests
    return tuple(map(configuration.spelled, names))


def for_trial(trial: Trial, given: tuple[str, ...], configuration: Configuration) -> list[str]:
    names = trial.order if trial.conditions.overlap else trial.conditions.files
    if trial.plain is not None:
        return [*trial.plain, *configuration.options]
    if names is not None:
        return [*map(configuration.spelled, names), *configuration.options]
    return list(given)
