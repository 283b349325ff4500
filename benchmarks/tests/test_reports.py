# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""The statistics and tables of the benchmarks, on synthetic timings."""

import json
from pathlib import Path

import pytest

from benchmarks import update_docs
from benchmarks.harness import tables
from benchmarks.harness.results import Results, compare_cases, read_results


def create_case(c_time: float, **overheads: float) -> dict[str, list[dict[str, float]]]:
    return {name: [{"c": c_time, "python": c_time + value, "overhead": value}] for name, value in overheads.items()}


def create_results() -> Results:
    """Return results in format 1, which must stay readable."""
    return {
        "format": 1,
        "device": "Test GPU",
        "python": "3.12.0",
        "versions": {"ours": "1+independent", "nvidia": "1"},
        "rows": {
            "bindings: first": create_case(100, ours=100, nvidia=200),
            "bindings: second": create_case(0, ours=50, nvidia=400),
            "core, whole time: link PTX": create_case(0, ours=1000, nvidia=1500),
            **{key: create_case(900, ours=100, nvidia=300, Triton=2100) for key in update_docs.SUMMARY_CASES},
        },
        "startup": {"first kernel": {"ours": [[10, 20]], "nvidia": [[30, 40]]}},
    }


def test_group_table_has_call_times_overheads_and_geometric_means() -> None:
    assert tables.format_group_table(compare_cases(create_results()), "bindings").splitlines()[2:] == [
        "| first | 100 | 200 | 300 | 1.5 | 100 | 200 | 2.0 | 2.0 to 2.0 |",
        "| second | 0 | 50 | 400 | 8.0 | 50 | 400 | 8.0 | 8.0 to 8.0 |",
        "| **Geometric mean of 2 cases** |  | 100 | 346 | 3.5 | 71 | 283 | 4.0 |  |",
    ]


@pytest.mark.parametrize(("c_time", "expected_overhead"), [(100, 20), (10_000, 200)])
def test_overhead_is_rounded_up_to_noise_floor(c_time: float, expected_overhead: float) -> None:
    (case,) = compare_cases({"rows": {"core: case": create_case(c_time, ours=-5, nvidia=400)}})
    assert (case.overhead, case.overhead_ratio) == (expected_overhead, 400 / expected_overhead)


def test_comparison_reads_stored_results_with_byte_order_mark(tmp_path: Path) -> None:
    (path := tmp_path / "results.json").write_text(json.dumps(create_results()), "utf-8-sig")
    after = {"rows": {"bindings: first": create_case(100, ours=50, nvidia=200)}}
    table = tables.format_comparison_table(read_results(path), after)
    assert table.splitlines()[2:] == ["| bindings: first | 2.0 | 4.0 | +100% |"]


@pytest.mark.parametrize("text", ['{"format": 2}', "[]", "{"])
def test_invalid_results_file_is_named_in_error(tmp_path: Path, text: str) -> None:
    (path := tmp_path / "invalid.json").write_text(text, "utf-8")
    with pytest.raises(SystemExit, match=r"invalid\.json"):
        read_results(path)


def test_incomplete_results_do_not_update_docs() -> None:
    results = create_results()
    del results["rows"]["core: idle stream sync"]
    with pytest.raises(SystemExit, match="core: idle stream sync"):
        update_docs.format_result_blocks(results)


def test_only_named_blocks_are_replaced() -> None:
    template = "a\n<!-- Generated: {} -->\n\n{}\n\n<!-- End of generated text -->\nb\n"
    text = template.format("core", "old") + template.format("sweep", "old")
    expected = template.format("core", "new") + template.format("sweep", "old")
    assert update_docs.replace_blocks(text, {"core": "new"}) == expected


def test_generated_blocks_match_markers_in_docs() -> None:
    sweep = {"function driver cuInit": {"ours": 10.0, "nvidia": 60.0}}
    blocks = update_docs.format_result_blocks(create_results()) | update_docs.format_sweep_blocks(sweep, sweep)
    text = "".join(page.read_text("utf-8") for page in update_docs.PAGES)
    assert {match[2] for match in update_docs.GENERATED_BLOCK.finditer(text)} == blocks.keys()
    assert "| all functions | 3.0 | 3.0 |" in blocks["sweep"]
    assert "| launch, 3 arguments: Triton | 3.0 | 3.0 |" in blocks["alternatives"]
    assert "| first kernel | 10.0 | 30.0 | 3.0 | 20 | 40 |" in blocks["startup"]
