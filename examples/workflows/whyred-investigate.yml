# Copy it beside whyred.yml. It diagnoses and patches the flaky tests that the bot has listed.
# It runs your tests, so it has no write access and no secret. The bot reads its artifact.
name: whyred investigate

on:
  schedule:
    - cron: "41 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  investigate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0}
      - uses: actions/setup-python@v6
        with: {python-version: "3.13"}
      - run: pip install -e . pytest # And whatever else your tests need
      - uses: OWNER/whyred@VERSION
        with: {investigate: true}
