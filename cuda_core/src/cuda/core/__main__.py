# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""`python -m cuda.core doctor`."""

import argparse
import sys

from cuda.core._doctor import run_doctor

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m cuda.core")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("doctor", help="check the installation and print a fix for each problem")
    parser.parse_args()
    sys.exit(run_doctor())
