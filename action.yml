name: whyred bot
description: Triage pull requests, carry out commands in comments, and keep up a known-good branch.
branding: {icon: help-circle, color: red}

inputs:
  token:
    description: >-
      The bot's token. What the workflow's own token pushes or merges starts no workflow, so give an
      App's or a person's for commands.
    default: ${{ github.token }}
  app-id:
    description: A GitHub App's id, in place of a token.
  app-key:
    description: That App's private key.
  db:
    description: A PostgreSQL URL. Without it, the history is kept in the Actions cache.
  dry-run:
    description: Say what it would do, and change nothing.
    default: "false"
  investigate:
    description: >-
      With true, run the bot's experiments in place of the bot, and upload the results. This runs the
      project's tests, so it uses no token. The job must have checked out and installed the project.
    default: "false"
  reports:
    description: >-
      With investigate, a report, folder or pattern whose failures it diagnoses. Without one, it does
      what the bot has requested.
  folder:
    description: With investigate, the folder to run in, if the project is not at the top.
    default: .
  name:
    description: With investigate, the end of the artifact's name. Give each job of a matrix its own.
    default: ${{ github.job }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with: {python-version: "3.13", update-environment: false}
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/whyred-bot"
        "$RUNNER_TEMP/whyred-bot/bin/pip" install --quiet "${GITHUB_ACTION_PATH}[app,postgres]"
    - if: inputs.investigate == 'true'
      shell: bash
      working-directory: ${{ inputs.folder }}
      env:
        REPORTS: ${{ inputs.reports }}
      run: |
        "$RUNNER_TEMP/whyred-bot/bin/whyred" investigate --json ${REPORTS:+"$REPORTS"} > "$RUNNER_TEMP/investigation.json"
    - if: inputs.investigate == 'true'
      uses: actions/upload-artifact@v4
      with:
        name: whyred-${{ inputs.name }}-attempt${{ github.run_attempt }}
        path: ${{ runner.temp }}/investigation.json
    - if: inputs.investigate != 'true' && inputs.db == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/whyred-state
        key: whyred-bot-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: whyred-bot-
    - if: inputs.investigate != 'true'
      shell: bash
      env:
        WHYRED_TOKEN: ${{ inputs.token }}
        WHYRED_APP_ID: ${{ inputs.app-id }}
        WHYRED_APP_KEY: ${{ inputs.app-key }}
        WHYRED_DB: ${{ inputs.db }}
        DRY_RUN: ${{ inputs.dry-run }}
      run: |
        mkdir -p "$RUNNER_TEMP/whyred-state" "$RUNNER_TEMP/whyred-work"
        cd "$RUNNER_TEMP/whyred-work"
        touch whyred.toml # Its clone goes here, outside the cache.
        export WHYRED_DB="${WHYRED_DB:-$RUNNER_TEMP/whyred-state/history.db}"
        [ "$DRY_RUN" = true ] && flag=--dry-run || flag=
        "$RUNNER_TEMP/whyred-bot/bin/whyred" bot $flag
    # Also after an error. A cache saved for a pull request may be a stranger's, so only trunk's runs save.
    - id: prune
      if: always() && inputs.investigate != 'true' && inputs.db == '' && contains(fromJSON('["schedule", "push", "workflow_dispatch"]'), github.event_name)
      shell: bash
      run: |
        "$RUNNER_TEMP/whyred-bot/bin/whyred" store prune --older-than 90d --db "$RUNNER_TEMP/whyred-state/history.db"
    - if: always() && steps.prune.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/whyred-state
        key: whyred-bot-${{ github.run_id }}-${{ github.run_attempt }}
    # Each save is a new cache. The old ones would fill the repository's quota and evict its other caches.
    - if: always() && steps.prune.outcome == 'success'
      continue-on-error: true
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.server_url }}/${{ github.repository }}
      run: |
        gh cache list --key whyred-bot- --ref "$GITHUB_REF" --sort created_at --order desc \
          --limit 100 --json id --jq '.[].id' | tail -n +3 | xargs -r -n 1 gh cache delete
