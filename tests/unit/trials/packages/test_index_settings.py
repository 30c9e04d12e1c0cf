import pytest

from whyred.trials.packages.index_settings import index_settings
from whyred.trials.packages.project import ProjectFiles

OURS, OTHER = "https://ours.example.invalid/simple", "https://other.example.invalid/simple"


@pytest.fixture
def settings(tmp_path):
    def settings(files=(), **variables):
        for name, text in dict(files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        given = {"HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path / "none"), **variables}
        return index_settings(ProjectFiles(tmp_path), tmp_path / "venv", given)

    return settings


@pytest.mark.parametrize(
    "name, text",
    [
        (".config/pip/pip.conf", f"[global]\nindex-url = {OTHER}\n[install]\nindex_url = {OURS}"),
        ("venv/pip.conf", f"\ufeff[global]\r\nindex-url = {OURS}\r\n"),
        ("requirements.txt", f"-i {OURS}\nlib"),
        ("requirements/dev.txt", f"--index-url={OURS}"),
    ],
)
def test_the_default_index(settings, name, text):
    assert settings({name: text}).variables["UV_DEFAULT_INDEX"] == OURS


def test_poetrys_source_and_its_password(settings):
    files = {"pyproject.toml": f"[[tool.poetry.source]]\nname = 'ours'\nurl = '{OURS}'"}
    found = settings(files, POETRY_HTTP_BASIC_OURS_PASSWORD="word").variables
    assert (found["UV_DEFAULT_INDEX"], found["UV_INDEX_OURS_PASSWORD"]) == (f"ours={OURS}", "word")


def test_a_variable_counts_for_more_than_pips_file(settings):
    files = {".pip/pip.conf": f"[global]\nindex-url = {OTHER}\nonly-binary = :all:"}
    found = settings(files, PIP_INDEX_URL=OURS, PIP_NO_INDEX="1")
    assert found.variables["UV_DEFAULT_INDEX"] == OURS
    assert found.flags == ["--no-index", "--no-build"]


@pytest.mark.parametrize(
    "files, variables",
    [
        ({}, {"UV_INDEX_URL": OURS}),
        ({"uv.toml": f"[[index]]\nurl = '{OURS}'\ndefault = true"}, {}),
        ({"pyproject.toml": f"[tool.uv.pip]\nindex-url = '{OURS}'"}, {}),
    ],
)
def test_uvs_own_index_is_left_alone(settings, files, variables):
    found = settings(files, PIP_INDEX_URL=OTHER, PIP_EXTRA_INDEX_URL=OTHER, **variables)
    assert not {"UV_DEFAULT_INDEX", "UV_INDEX"} & found.variables.keys()


def test_a_private_package_comes_from_its_own_index(settings):
    pyproject = f"""
        [[tool.uv.index]]
        name = "ours"
        url = "{OURS}"
        explicit = true
        [tool.uv.sources]
        Our_Lib = {{ index = "ours" }}
    """
    assert settings({"pyproject.toml": pyproject}).own_indexes == {"our-lib": f"ours={OURS}"}


def test_builds_can_be_forbidden(settings):
    assert settings().flags == []
    assert settings(UV_NO_BUILD="1").flags == ["--no-build"]
    assert settings(PIP_ONLY_BINARY=":all:").flags == ["--no-build"]
