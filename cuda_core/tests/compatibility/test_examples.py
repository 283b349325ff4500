# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Each example checks its own result, and exits with an error if it is wrong."""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = [
    pytest.param(
        path,
        id=path.stem,
        marks=[
            pytest.mark.cuda_hardware(reason) for reason in re.findall(r"# Needs a real GPU: (.*)", path.read_text())
        ],
    )
    for path in sorted(Path(__file__).parents[2].glob("examples/*.py"))
]
MPI_SETTINGS = {
    # The ranks communicate through shared memory, and Open MPI's launcher through the loopback interface.
    "UCX_TLS": "self,sm",
    "FI_PROVIDER": "shm",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "PRTE_MCA_prte_if_include": "lo",
    # A runner may be root, and have one core.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
}


def find_mpiexec():
    for directory in (Path(sys.executable).parent, None):
        # MPICH's default launcher listens on every interface, and gforker on none.
        if executable := shutil.which("mpiexec.gforker", path=directory) or shutil.which("mpiexec", path=directory):
            return executable
    pytest.skip("mpiexec is not installed")


@pytest.mark.gpu
@pytest.mark.differs_from_nvidia
@pytest.mark.parametrize("path", EXAMPLES)
def test_example(path, request):
    imports = re.findall(r"^(?:import|from) (\w+)", path.read_text(), re.MULTILINE)
    for name in imports:
        if not importlib.util.find_spec(name):
            pytest.skip(f"{name} is not installed")
    if path.stem == "green_contexts":
        request.getfixturevalue("_true_partition_size")

    launcher, environment = ([find_mpiexec(), "-n", "2"], MPI_SETTINGS) if "mpi4py" in imports else ([], {})
    command = [*launcher, sys.executable, path]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=180)
    assert result.returncode == 0, result.stderr
    assert result.stdout.strip()
    if launcher:
        # Under the launcher of another MPI, each process would report a world size of 1.
        assert "Rank 1 of 2" in result.stdout
