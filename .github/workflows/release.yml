# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

name: Release
run-name: Release ${{ inputs.package }} ${{ inputs.version }} from ${{ github.ref_name }}

on:
  workflow_dispatch:
    inputs:
      package:
        description: Package
        type: choice
        options: [cuda-bindings, cuda-core]
      version:
        description: Release number
        type: string
        required: true
      publish:
        description: Publish (otherwise only build and check)
        type: boolean
        default: false
      ignore-pending:
        description: Release although backports are pending
        type: boolean
        default: false

permissions:
  contents: read

concurrency:
  group: release

env:
  PACKAGE: ${{ inputs.package }}
  VERSION: ${{ inputs.version }}
  GIT_AUTHOR_NAME: ${{ github.actor }}
  GIT_AUTHOR_EMAIL: ${{ github.actor_id }}+${{ github.actor }}@users.noreply.github.com
  GIT_COMMITTER_NAME: ${{ github.actor }}
  GIT_COMMITTER_EMAIL: ${{ github.actor_id }}+${{ github.actor }}@users.noreply.github.com

jobs:
  plan:
    name: Validate the release
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      issues: read # Required to list the labelled pull requests.
      pull-requests: read # Required to find their commits and backports.
    outputs:
      platforms: ${{ steps.matrix.outputs.platforms }}
    steps:
      - &checkout
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false
      - env:
          GH_TOKEN: ${{ github.token }}
          IGNORE_PENDING: ${{ inputs.ignore-pending && 'true' || '' }}
        run: ./nox -s release -- "$PACKAGE" "$VERSION" --dry-run ${IGNORE_PENDING:+--ignore-pending}
      - id: matrix
        run: ./nox -s matrix >> "$GITHUB_OUTPUT"

  build:
    name: Build and check on ${{ matrix.platform }}
    needs: plan
    strategy:
      matrix:
        platform: ${{ fromJSON(needs.plan.outputs.platforms) }}
    runs-on: ${{ matrix.platform == 'aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    steps:
      - *checkout
      - run: ./nox -s release -- "$PACKAGE" "$VERSION" --build-only
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels-${{ matrix.platform }}
          path: dist/release/*/*.whl
          if-no-files-found: error

  publish:
    name: Tag, publish and index
    needs: build
    if: inputs.publish
    runs-on: ubuntu-24.04
    environment: maintenance
    steps:
      - *checkout
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-*
          merge-multiple: true
          path: dist/release
      - name: Install the tools and build the sdist before creating the token
        run: ./nox -s release -- "$PACKAGE" "$VERSION" --build-only
      # GITHUB_TOKEN can neither push to a protected branch nor trigger a GitHub Pages build.
      - id: app
        uses: actions/create-github-app-token@bcd2ba49218906704ab6c1aa796996da409d3eb1 # v3.2.0
        with:
          client-id: ${{ vars.APP_CLIENT_ID }}
          private-key: ${{ secrets.APP_PRIVATE_KEY }}
          permission-contents: write
      # The plan job has checked the pending backports. One that was labelled during the build is for the next release.
      - env:
          GH_TOKEN: ${{ steps.app.outputs.token }}
        run: |
          gh auth setup-git
          ./nox -s release --no-install -- "$PACKAGE" "$VERSION" --ignore-pending
