"""Projects whose tests tox runs, in environments and with variables of its own."""

import json
import sys
import sysconfig
import venv

import pytest
from projects import CULPRIT, VICTIM


@pytest.fixture
def python(project):
    """The Python of an environment such as tox makes, which borrows our packages."""
    folder = project.path / ".tox" / "py"
    venv.create(folder, symlinks=True)
    site = sysconfig.get_path("purelib", "venv", {"base": folder})
    project.write({f"{site}/ours.pth": sysconfig.get_path("purelib")})
    return str(folder / "bin" / "python")


def whyred(project, *arguments):
    done = project.run(sys.executable, "-m", "whyred", "diagnose", "--quick", "--json", *arguments)
    return json.loads(done.stdout)


def test_the_failures_of_toxs_last_run(project, python):
    project.plant()
    log = project.run("env", f"TOX_ENV_DIR={project.path}/.tox/py", python, "-m", "pytest").stdout
    project.run("env", f"TOX_ENV_DIR={project.path}/.tox/ok", python, "-m", "pytest", VICTIM)
    assert whyred(project)["hint"] == "add --python .tox/py"
    assert whyred(project, "--python", ".tox/py")["culprits"] == [CULPRIT]
    project.write({"tox.log": log})
    notes = whyred(project, "--from", "tox.log")["notes"]
    assert "tox ran that session in its environment py." in notes


@pytest.mark.parametrize(
    ("body", "lead"),
    [
        ("assert os.getenv('SHOP_MODE', '').isalpha() is True", "`tox exec -e py --"),
        ("os.environ['SHOP_REGION']", "reads SHOP_REGION, which is not set here"),
        ("os.getenv('SHOP_REGION'); assert 0", None),
        ("os.environ['SHOP_REGION'] = 'x'; int('SHOP_REGION' + os.getenv('SHOP_REGION'))", None),
    ],
)
def test_a_test_that_may_only_lack_a_variable_is_not_called_broken(project, python, body, lead):
    project.plant(victim=body).write(
        {"tox.ini": "[testenv]\nsetenv =\n  SHOP_MODE = live\npassenv = SHOP_REGION"}
    )
    answer = whyred(project, VICTIM, "--python", python)
    assert answer["cause"] == ("inconclusive" if lead else "broken")
    assert not lead or lead in answer["lead"]["summary"]
