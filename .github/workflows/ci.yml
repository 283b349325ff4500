# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

name: CI

on:
  push:
    branches: [main, "*.x"]
  pull_request:
  workflow_dispatch:
    inputs:
      commit:
        description: The full hash of a fork's commit that you have reviewed and approve to run on the GPU runners
        type: string

permissions:
  contents: read

concurrency:
  group: ci-${{ github.event.pull_request.number || inputs.commit || github.sha }}
  cancel-in-progress: true

jobs:
  plan:
    name: Compute the job matrices
    runs-on: ubuntu-24.04
    outputs:
      builds: ${{ steps.matrix.outputs.builds }}
      gpu: ${{ steps.matrix.outputs.gpu }}
      benchmarks: ${{ steps.matrix.outputs.benchmarks }}
    steps:
      - name: Require a full commit hash, because a branch can change after review
        if: inputs.commit
        env:
          COMMIT: ${{ inputs.commit }}
        run: '[[ "$COMMIT" =~ ^[0-9a-f]{40}$ ]]'
      - &checkout
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          ref: ${{ inputs.commit }}
          fetch-depth: 0 # Package versions are derived from tags.
          persist-credentials: false
      - id: matrix
        run: ./nox -s matrix >> "$GITHUB_OUTPUT"

  lint:
    name: Lint
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - run: ./nox -s lint spdx workflows tools

  build:
    name: Build ${{ matrix.variant }}, Python ${{ matrix.python }}, ${{ matrix.platform }}
    needs: plan
    strategy: &builds
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.builds) }}
    runs-on: &hosted ${{ matrix.platform == 'aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    env: &variant
      VARIANT: ${{ matrix.variant }}
    steps:
      - *checkout
      - &python
        uses: actions/setup-python@a309ff8b426b58ec0e2a45f0f869d46889d02405 # v6.2.0
        with:
          python-version: ${{ matrix.python }}
      - run: ./nox -s "wheels-$VARIANT" -- --offline-kit
        env:
          CUDA_PYTHON_WERROR: "1"
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with: &wheels
          name: wheels-${{ matrix.variant }}-${{ matrix.python }}-${{ matrix.platform }}
          path: dist/${{ matrix.variant }}

  test:
    name: Test ${{ matrix.variant }}, Python ${{ matrix.python }}, ${{ matrix.platform }}, no GPU
    needs: [plan, build]
    strategy: *builds
    runs-on: *hosted
    env: *variant
    steps:
      - *checkout
      - *python
      - &download
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with: *wheels
      - run: ./nox -s "test-$VARIANT" -- --wheels "dist/$VARIANT"

  frameworks:
    name: Test with CPU builds of torch and JAX
    runs-on: ubuntu-24.04
    env:
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    steps:
      - *checkout
      - run: ./nox -s test -- --frameworks cuda_core/tests/interop/test_framework_adapters.py

  free-threaded:
    name: Test on free-threaded Python
    runs-on: ubuntu-24.04
    steps:
      - *checkout
      - run: ./nox -s free-threaded

  gpu:
    name: Test ${{ matrix.variant }} on a GPU
    needs: [plan, build]
    # This job runs a fork's code only when a maintainer dispatches the workflow with its commit hash.
    if: github.event_name != 'pull_request' || github.event.pull_request.head.repo.full_name == github.repository
    strategy:
      fail-fast: false
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.gpu) }}
    runs-on: &gpu [self-hosted, gpu, "${{ matrix.platform }}"]
    timeout-minutes: 45
    env: *variant
    steps:
      - *checkout
      - *python
      - *download
      - run: ./nox -s "test-$VARIANT" -- --wheels "dist/$VARIANT" --require-gpu --frameworks

  benchmarks:
    name: Benchmark ${{ matrix.variant }} on a GPU
    needs: [plan, gpu]
    if: github.event_name != 'pull_request'
    strategy:
      matrix:
        include: ${{ fromJSON(needs.plan.outputs.benchmarks) }}
    runs-on: *gpu
    timeout-minutes: 60
    env: *variant
    steps:
      - *checkout
      - *python
      - *download
      - run: ./nox -s "bench-$VARIANT" -- --wheels "dist/$VARIANT" --require-gpu

  passed:
    name: CI passed # The required status check. Its name does not depend on the matrices.
    needs: [plan, lint, build, test, frameworks, free-threaded, gpu]
    if: always()
    runs-on: ubuntu-24.04
    steps:
      - if: contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')
        run: exit 1
