# Copy it to .github/workflows/, and put the place and the version of whyred in its last step.
# Each of these events runs trunk's copy of this file, and nothing here checks out a pull request.
name: whyred

on:
  issue_comment:
    types: [created]
  workflow_run:
    workflows: [CI, whyred review, whyred investigate]
    types: [requested, completed]
  schedule:
    - cron: "7,22,37,52 * * * *"
  workflow_dispatch:

permissions:
  actions: write # To rerun a flaky job, and to delete its old caches
  checks: read
  contents: write
  issues: write
  pull-requests: write
  statuses: write

jobs:
  bot:
    if: github.event_name != 'issue_comment' || (github.event.issue.pull_request && contains(github.event.comment.body, 'whyred') && !startsWith(github.event.comment.body, '<!-- whyred'))
    runs-on: ubuntu-latest
    timeout-minutes: 30
    # One bot at a time. GitHub drops a run that waits behind another; later ones make up for it.
    concurrency: whyred-bot
    steps:
      - uses: OWNER/whyred@VERSION
        with:
          token: ${{ secrets.WHYRED_TOKEN || github.token }}
