# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The labels that select the target branches of a pull request. GitHub compares label names case-insensitively."""

from difflib import SequenceMatcher

from ..common.command import escape_unprintable

BACKPORT_LABEL = "to-be-backported"
MIN_TYPO_SIMILARITY = 0.8


def list_branch_labels(branch: str) -> list[str]:
    """Return every label that selects `branch`."""
    return [BACKPORT_LABEL, f"{BACKPORT_LABEL}:{branch}", f"{BACKPORT_LABEL}: {branch}"]


def select_target_branches(labels: list[str], maintenance_branches: list[str]) -> list[str]:
    names = set(map(str.lower, labels))
    return [branch for branch in maintenance_branches if names.intersection(map(str.lower, list_branch_labels(branch)))]


def find_label_errors(labels: list[str], maintenance_branches: list[str]) -> list[str]:
    """Return a message for each of `labels` that resembles a backport label, but selects no branch."""
    valid_labels = [BACKPORT_LABEL, *(f"{BACKPORT_LABEL}:{branch}" for branch in maintenance_branches)]
    hint = f"Use one of: {', '.join(valid_labels)}." if maintenance_branches else "No maintenance branch exists."
    return [
        f"The label {escape_unprintable(label)} selects no maintenance branch. {hint}"
        for label in labels
        if _resembles_backport_label(label.lower()) and not select_target_branches([label], maintenance_branches)
    ]


def _resembles_backport_label(label: str) -> bool:
    similarity = SequenceMatcher(None, label[: len(BACKPORT_LABEL)], BACKPORT_LABEL).ratio()
    return similarity >= MIN_TYPO_SIMILARITY or label.startswith("backport:")
