# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Argument parsing, output escaping and error handling for the maintenance commands."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from .. import ROOT

Arguments = TypeVar("Arguments")


class CommandError(Exception):
    """An error that the user can correct. `run_command` prints it without a traceback."""


def create_parser(session_name: str, description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"./nox -s {session_name} --", description=description)
    parser.add_argument("--repo", type=Path, default=ROOT, metavar="DIR", help="the repository (default: this one)")
    return parser


def escape_unprintable(text: str) -> str:
    """Escape newlines and control characters, so that a terminal or CI log cannot interpret `text` as a command."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def run_command(main: Callable[[Arguments], int], arguments: Arguments) -> int:
    """Return the exit status of `main(arguments)`, or 2 if it raises CommandError."""
    try:
        return main(arguments)
    except CommandError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
