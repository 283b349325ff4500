# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Rewrites recorded.json from a run on a real GPU of compute capability 9.0.

    CUDA_PYTHON_RECORD=DIRECTORY pytest cuda_bindings/tests/simulator --require-gpu
    python cuda_bindings/tests/simulator/record.py DIRECTORY "GPU, driver version, NVRTC version"

The first command also saves the arrays in DIRECTORY, for comparison when a digest differs.
"""

import json
import sys
from collections import defaultdict
from pathlib import Path

if __name__ == "__main__":
    input_directory, hardware_description = sys.argv[1:]
    results = defaultdict(dict)
    for path in Path(input_directory).glob("*.json"):
        for test_name, values in json.loads(path.read_text(encoding="utf-8")).items():
            results[test_name] |= values
    rows = ",\n".join(f"{json.dumps(test_name)}: {json.dumps(results[test_name])}" for test_name in sorted(results))
    text = f'{{"version": 1, "recorded_on": {json.dumps(hardware_description)}, "results": {{\n{rows}\n}}}}\n'
    Path(__file__).with_name("recorded.json").write_text(text, encoding="utf-8")
