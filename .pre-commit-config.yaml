# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

repos:
  - repo: local
    hooks:
      - id: spdx
        name: Add missing headers, then check licences with reuse and against ci/licences.toml
        entry: ./nox -s spdx -- --fix
        language: system
        pass_filenames: false
        always_run: true
