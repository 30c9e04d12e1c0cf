# Copy it beside whyred.yml, which it starts, so that the status follows a review at once.
# A review runs the pull request's copy of a workflow, so this one has no token and does nothing.
name: whyred review

on:
  pull_request_review:
    types: [submitted, dismissed]

permissions: {}

jobs:
  notify:
    runs-on: ubuntu-latest
    steps:
      - run: "true"
