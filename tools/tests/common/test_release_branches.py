# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Parsing of ci/variants.toml."""

import pytest

from tools.common.command import CommandError
from tools.common.release_branches import ReleaseBranchConfig


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[branches]", "", "is missing the key 'branches'"),
        ("[branches]", "[", "line"),
        ("es]", 'es]\nx = "12.9"', "must list"),
    ],
)
def test_invalid_config_error_names_file_and_cause(config_text, old, new, message):
    with pytest.raises(CommandError, match=rf"ci/variants\.toml.*{message}"):
        ReleaseBranchConfig.parse(config_text.replace(old, new))
