# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

name: Backport check

on:
  pull_request:
    branches: [main]
    types: [opened, reopened, synchronize, labeled, unlabeled]

permissions:
  contents: read

concurrency:
  group: backport-check-${{ github.event.pull_request.number }}
  cancel-in-progress: true

jobs:
  check:
    name: Applies to the maintenance branches
    if: >-
      github.event.pull_request.state == 'open' && (contains(join(github.event.pull_request.labels.*.name), 'backport')
      || contains(join(github.event.pull_request.labels.*.name), 'to-be-'))
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: read # Required to query the current labels.
    steps:
      - uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: main
          fetch-depth: 0
          persist-credentials: false
      - env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST_NUMBER: ${{ github.event.pull_request.number }}
        run: ./nox -s backport -- --pr "$PULL_REQUEST_NUMBER" --check
