# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

name: Backport

# Only pull_request_target provides secrets for a pull request from a fork. It is safe here because the job runs the
# tools from main, after the merge, and its only input from the pull request is the number.
on: # zizmor: ignore[dangerous-triggers]
  pull_request_target:
    branches: [main]
    types: [closed, labeled]

permissions:
  contents: read

# Each run queries the current labels, so a queued run can safely be replaced by a later one.
concurrency:
  group: backport-${{ github.event.pull_request.number }}

jobs:
  backport:
    name: Open backports
    # The substrings also match a mistyped label, which the bot reports in a comment.
    if: >-
      github.event.pull_request.merged && (contains(join(github.event.pull_request.labels.*.name), 'backport') ||
      contains(join(github.event.pull_request.labels.*.name), 'to-be-'))
    runs-on: ubuntu-24.04
    environment: maintenance
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - name: Install the tools before creating the token
        run: ./nox -s backport --install-only
      # A pull request opened with GITHUB_TOKEN does not run workflows automatically.
      - id: app
        uses: actions/create-github-app-token@bcd2ba49218906704ab6c1aa796996da409d3eb1 # v3.2.0
        with:
          client-id: ${{ vars.APP_CLIENT_ID }}
          private-key: ${{ secrets.APP_PRIVATE_KEY }}
          permission-contents: write
          permission-pull-requests: write
          permission-workflows: write # Required to push a backport that changes a workflow.
      - env:
          GH_TOKEN: ${{ steps.app.outputs.token }}
          GIT_COMMITTER_NAME: ${{ steps.app.outputs.app-slug }}[bot]
          GIT_COMMITTER_EMAIL: ${{ steps.app.outputs.app-slug }}[bot]@users.noreply.github.com
          PULL_REQUEST_NUMBER: ${{ github.event.pull_request.number }}
        run: |
          gh auth setup-git
          ./nox -s backport --no-install -- --pr "$PULL_REQUEST_NUMBER" --open
