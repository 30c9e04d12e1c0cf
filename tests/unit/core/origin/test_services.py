"""The variables of CI services."""

import pytest

from whyred.core import origin
from whyred.core.origin.model import Origin

AZURE = {
    "TF_BUILD": "True",
    "BUILD_SOURCEVERSION": "c",
    "BUILD_SOURCEBRANCH": "refs/heads/release/2",
    "BUILD_BUILDID": "41",
    "BUILD_DEFINITIONNAME": "shop",
    "SYSTEM_STAGENAME": "__default",
    "SYSTEM_JOBDISPLAYNAME": "Test py312",
    "SYSTEM_JOBATTEMPT": "2",
}


AZURE_PULL = {
    "BUILD_SOURCEBRANCH": "refs/pull/7/merge",
    "SYSTEM_STAGENAME": "check",
    "SYSTEM_PULLREQUEST_PULLREQUESTID": "2100000000",
    "SYSTEM_PULLREQUEST_PULLREQUESTNUMBER": "7",
    "SYSTEM_PULLREQUEST_SOURCEBRANCH": "refs/heads/fix",
    "SYSTEM_PULLREQUEST_TARGETBRANCH": "refs/heads/dev",
    "SYSTEM_PULLREQUEST_ISFORK": "False",
}


CIRCLE = {
    "CIRCLECI": "true",
    "CIRCLE_SHA1": "c",
    "CIRCLE_BRANCH": "fix",
    "CIRCLE_JOB": "unit",
    "CIRCLE_BUILD_NUM": "41",
    "CIRCLE_NODE_INDEX": "0",
    "CIRCLE_NODE_TOTAL": "1",
}


CIRCLE_PULL = {"CIRCLE_PULL_REQUEST": "https://forge.invalid/a/b/pull/7", "CIRCLE_NODE_TOTAL": "3"}


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        (AZURE, Origin("c", "release/2", "shop / Test py312", 2, "41")),
        (
            AZURE | AZURE_PULL,
            Origin("c", "fix", "shop / check / Test py312", 2, "41", 7, None, "dev", None, True),
        ),
        (CIRCLE, Origin("c", "fix", "unit", None, "41")),
        (CIRCLE | CIRCLE_PULL, Origin("c", "fix", "unit 1/3", None, "41", 7)),
    ],
)
def test_azure_pipelines_and_circleci(tmp_path, variables, expected):
    assert origin.origin(tmp_path, Origin(), variables) == expected
