#!/usr/bin/env python3
"""NVIDIA's libnccl drives the plugin, and then its own verbs transport under
mrc_run, on a double of the CUDA runtime.

    LIBNCCL=/path/to/libnccl.so.2 libnccl_test.py LIBNCCL_RANK PLUGIN MRC_RUN

The library must have its symbols and debug information, as conda-forge's do.
The ranks are started and judged by the code of the check for real GPUs.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.dont_write_bytecode = True
sys.path.append(str(HERE.parents[2] / "tools/gpu"))
import nccl_allreduce  # noqa: E402

# In the order of rank.cc's Layout.
MEMBERS = [
    "((ncclComm*)0)->channels[0].peers",
    "((ncclChannelPeer*)0)->send[0].conn",
    "((ncclChannelPeer*)0)->recv[0].conn",
    "((ncclConnInfo*)0)->buffs[2]",
    "((ncclConnInfo*)0)->head",
    "((ncclConnInfo*)0)->tail",
    "((ncclConnInfo*)0)->connFifo",
    "((ncclConnFifo*)0)->size",
    "((ncclConnFifo*)0)[1]",
]


def read_offsets(library: str) -> list[str]:
    command = ["gdb", "-batch", "-nx", "-iex", "set debuginfod enabled off"]
    for member in MEMBERS:
        command += ["-ex", f'printf "%lu\\n", &{member}']
    return subprocess.check_output([*command, library], text=True).split()


def main() -> int:
    program, plugin, mrc_run = (Path(path).resolve() for path in sys.argv[1:])
    library = os.environ.get("LIBNCCL")
    if not library or not shutil.which("gdb"):
        print("SKIPPED: it needs gdb, and LIBNCCL=/path/to/libnccl.so.2")
        return 77
    if b"libasan" in plugin.read_bytes():
        print("SKIPPED: it cannot load a plugin that has the sanitizers")
        return 77
    command = [str(program), library, *read_offsets(library)]
    os.environ.update(
        LD_LIBRARY_PATH=f"{program.parent}:{Path(library).parent}",
        NCCL_TOPO_FILE=str(HERE / "topology.xml"),
        NCCL_ALGO="Ring",
        NCCL_MAX_NCHANNELS="1",
    )

    faults = nccl_allreduce.DEFAULT_FAULTS
    for ranks, cuda_pointers in (2, False), (3, False), (2, True):
        report = nccl_allreduce.run(
            command, plugin, faults, cuda_pointers, ranks
        )
        print(nccl_allreduce.summarise(report))
        if report.status != "ok":
            return 1

    wrapped = [str(mrc_run), "--json", *command]
    for some in "", "plane3:blackhole,all:loss=0.5%":
        report = nccl_allreduce.run(wrapped, plugin, some, verbs=True)
        print("verbs:", nccl_allreduce.summarise(report))
        if report.status != "ok":
            return 1

    # The dead network must reach the caller as ncclRemoteError.
    os.environ["NCCL_MRC_TIMEOUT_MS"] = "500"
    report = nccl_allreduce.run(command, plugin, "all:blackhole")
    print(report.status)
    return 0 if "ended with status 6" in report.status else 1


if __name__ == "__main__":
    sys.exit(main())
