# Tests whose reports the bot can read. It needs no secret, so it works for forks too.
name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main, "whyred/queue/**"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        python: ["3.12", "3.13"]
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false, fetch-depth: 0} # A diagnosis tries older commits.
      - uses: actions/setup-python@v6
        with: {python-version: "${{ matrix.python }}"}
      - run: pip install . pytest git+https://github.com/OWNER/whyred@VERSION
      - shell: bash
        run: |
          mkdir reports
          whyred run --retries 1 --diagnose --junit reports/junit.xml --record reports/run.json
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: reports-test-${{ matrix.python }}-attempt${{ github.run_attempt }}
          path: reports/
