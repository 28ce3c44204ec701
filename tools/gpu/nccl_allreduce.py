#!/usr/bin/env python3
"""A checked NCCL all-reduce of two ranks on one GPU, through the MRC plugin.

It needs PyTorch. The ranks pose as two hosts on the emulated fabric, so that
all their data must cross the plugin. They take turns on the GPU: this shows
that the results are right, and says nothing of speed.

It runs once with NCCL's own choice of protocols, and once with each of LL,
LL128 and Simple. Each run ends with Sends and Recvs, which use LL if the rest
does. CUDA pointers are for Simple alone.

The exit status is 0 if it passes, 1 if it fails, 2 for a wrong call, and 77 if
there is no PyTorch with NCCL, or no GPU.

Example: nccl_allreduce.py --plugin build/lib/nccl/libnccl-net-mrc.so
"""

from __future__ import annotations

import argparse
import dataclasses
import importlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SIZES = [4, 4100, 1 << 20, (24 << 20) + 12]  # In bytes.
DEFAULT_FAULTS = "all:loss=1%,all:dup=1%,all:corrupt=0.1%,plane3:blackhole"
TIME_LIMIT = 180  # In seconds.
SKIPPED = 77
# The least that each protocol sends for a byte, with its flags.
GROWTH = {"any": 1.0, "LL": 2.0, "LL128": 128 / 120, "Simple": 1.0}


@dataclasses.dataclass
class Report:
    status: str  # "ok", or the cause.
    nccl: str
    protocol: str
    cuda_pointers: bool
    faults: str
    reduced_bytes: int
    # For each rank, as libmrc counted them.
    sent_bytes: list[int]
    received_bytes: list[int]


def find_obstacle() -> str | None:
    try:
        torch = importlib.import_module("torch")
    except ImportError:
        return "there is no PyTorch"
    if not torch.cuda.is_available():
        return "PyTorch finds no GPU"
    if not torch.distributed.is_nccl_available():
        return "this PyTorch has no NCCL"
    return None


def be_rank(folder: str, rank: int, ranks: int, *sizes: int) -> None:
    torch = importlib.import_module("torch")
    torch.cuda.set_device(0)
    torch.distributed.init_process_group(
        "nccl", f"file://{folder}/store", rank=rank, world_size=ranks
    )
    for size in sizes:
        inputs = [
            torch.randint(
                1 << 24,
                (size // 4,),
                dtype=torch.int32,
                generator=torch.Generator().manual_seed(size + other),
            )
            for other in range(ranks)
        ]
        data = inputs[rank].cuda()
        torch.distributed.all_reduce(data)
        if not torch.equal(data.cpu(), sum(inputs)):
            sys.exit(f"the sum of {size} bytes is wrong")
    for words in 1, 1025, 100_000:
        for root in range(ranks):
            expected = torch.arange(root, root + words, dtype=torch.int32)
            data = (expected * (rank == root)).cuda()
            if rank == root:
                torch.distributed.send(data, (root + 1) % ranks)
            elif rank == (root + 1) % ranks:
                torch.distributed.recv(data, root)
                if not torch.equal(data.cpu(), expected):
                    sys.exit(f"a Recv of {4 * words} bytes is wrong")
            torch.cuda.synchronize()
    # The plugin logs its byte counts as the connections close.
    torch.distributed.destroy_process_group()


def settings(
    plugin: Path, folder: str, faults: str, cuda_pointers: bool, protocol: str
) -> dict[str, str]:
    variables = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("MRC_") and name != "NCCL_PROTO"
    }
    search = [str(plugin.parent), os.environ.get("LD_LIBRARY_PATH")]
    variables.update(
        LD_LIBRARY_PATH=":".join(filter(None, search)),
        MRC_DEVICE="mrc0",
        MRC_FAULTS=faults,
        MRC_RUNTIME_DIR=folder,
        NCCL_NET_PLUGIN="mrc",
        NCCL_NET="MRC",
        NCCL_MRC_CUDA=str(int(cuda_pointers)),
        NCCL_DEBUG="INFO",
        NCCL_DEBUG_SUBSYS="INIT,NET,ENV",
        NCCL_SOCKET_IFNAME="lo",
        NCCL_NVLS_ENABLE="0",
        NCCL_RAS_ENABLE="0",
    )
    if protocol != "any":
        variables["NCCL_PROTO"] = protocol
    if protocol == "LL":
        variables["NCCL_ALLOC_P2P_NET_LL_BUFFERS"] = "1"
    if cuda_pointers:
        # A virtual device is near no GPU.
        variables.update(NCCL_NET_GDR_LEVEL="SYS", NCCL_NET_GDR_READ="1")
    return variables


def wait_for(processes: list[subprocess.Popen[bytes]]) -> str | None:
    """Returns the first failure."""
    deadline = time.monotonic() + TIME_LIMIT
    while time.monotonic() < deadline:
        statuses = [process.poll() for process in processes]
        for rank, status in enumerate(statuses):
            if status:
                return f"rank {rank} ended with status {status}"
        if None not in statuses:
            return None
        time.sleep(0.05)
    return f"the ranks did not finish in {TIME_LIMIT} s"


def judge(report: Report, logs: list[str]) -> str:
    # An all-reduce moves each byte at least once in and once out of a rank.
    least = report.reduced_bytes * GROWTH[report.protocol]
    if min(report.sent_bytes + report.received_bytes) < least:
        return "MRC carried fewer bytes than the protocol needs"
    for log in logs:
        routes = re.findall(r"via NET/(?:MRC|IB)/\S+", log)
        if any("GDRDMA" in route for route in routes) != report.cuda_pointers:
            return "NCCL did not use the kind of pointer that was asked for"
    return "ok"


def start(
    command: list[str], variables: dict[str, str], log: Path
) -> subprocess.Popen[bytes]:
    # NCCL would buffer its standard output, and lose it if it is killed.
    variables = {**variables, "NCCL_DEBUG_FILE": f"{log}.nccl"}
    with open(f"{log}.out", "w") as out:
        return subprocess.Popen(command, env=variables, stdout=out, stderr=out)


def read_log(log: Path) -> str:
    parts = sorted(log.parent.glob(f"{log.name}.*"))
    return "".join(part.read_text(errors="replace") for part in parts)


def run(
    command: list[str],
    plugin: Path,
    faults: str,
    cuda_pointers: bool = False,
    ranks: int = 2,
    protocol: str = "Simple",
    verbs: bool = False,
) -> Report:
    """Runs `command FOLDER RANK RANKS SIZE...` for each rank.

    With `verbs`, NCCL uses its own transport, and the command must start with
    `mrc_run --json`.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # To clean up.
    with tempfile.TemporaryDirectory() as folder:
        variables = settings(plugin, folder, faults, cuda_pointers, protocol)
        if verbs:
            variables.update(NCCL_NET_PLUGIN="none", NCCL_NET="IB")
        paths = [Path(folder, f"rank{rank}") for rank in range(ranks)]
        processes = []
        try:
            for rank, path in enumerate(paths):
                variables["NCCL_HOSTID"] = path.name
                arguments = [folder, *map(str, [rank, ranks, *SIZES])]
                processes.append(start(command + arguments, variables, path))
            failure = wait_for(processes)
        finally:
            for process in processes:
                process.kill()
                process.wait()
        logs = [read_log(path) for path in paths]

    def first(pattern: str) -> str:
        match = re.search(pattern, logs[0])
        return match[1] if match else "unknown"

    def count(verb: str) -> list[int]:
        pattern = rf"NET/MRC : closing .* which {verb} (\d+) bytes"
        if verbs:
            pattern = rf'"bytes_{verb}":(\d+)'
        return [sum(map(int, re.findall(pattern, log))) for log in logs]

    report = Report(
        status="",
        nccl=first(r"NCCL version ([\d.]+)"),
        protocol=protocol,
        cuda_pointers=cuda_pointers,
        faults=faults,
        reduced_bytes=sum(SIZES),
        sent_bytes=count("sent"),
        received_bytes=count("received"),
    )
    report.status = failure or judge(report, logs)
    if report.status != "ok":
        print(*logs, sep="\n", file=sys.stderr)
    return report


def summarise(report: Report) -> str:
    if report.status != "ok":
        return f"FAILED with protocol {report.protocol}: {report.status}"
    return (
        f"ok: NCCL {report.nccl} reduced {report.reduced_bytes} bytes exactly,"
        f" with protocol {report.protocol} and"
        f" {'CUDA' if report.cuda_pointers else 'host'} pointers;"
        f" MRC sent {' + '.join(map(str, report.sent_bytes))} bytes"
    )


def main() -> int:
    if sys.argv[1:2] == ["--be-rank"]:
        be_rank(sys.argv[2], *map(int, sys.argv[3:]))
        return 0
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--plugin", type=Path, required=True, help="libnccl-net-mrc.so"
    )
    parser.add_argument(
        "--cuda-pointers",
        action="store_true",
        help="have NCCL give the plugin GPU memory, not host memory",
    )
    parser.add_argument(
        "--protocol", choices=GROWTH, help="run with only this one"
    )
    parser.add_argument(
        "--fault",
        default=DEFAULT_FAULTS,
        help="as in MRC_FAULTS (%(default)s)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    flags = parser.parse_args()
    if flags.plugin.name != "libnccl-net-mrc.so" or not flags.plugin.is_file():
        parser.error(f"{flags.plugin} is not a file named libnccl-net-mrc.so")
    protocols = ["Simple"] if flags.cuda_pointers else list(GROWTH)
    if flags.protocol:
        if flags.protocol not in protocols:
            parser.error("--cuda-pointers needs --protocol Simple")
        protocols = [flags.protocol]

    if obstacle := find_obstacle():
        status = f"skipped: {obstacle}"
        print(json.dumps({"status": status}) if flags.json else status)
        return SKIPPED
    reports = []
    for protocol in protocols:
        report = run(
            [sys.executable, __file__, "--be-rank"],
            flags.plugin.absolute(),
            flags.fault,
            flags.cuda_pointers,
            protocol=protocol,
        )
        reports.append(report)
        if not flags.json:
            print(summarise(report), flush=True)
    status = next((r.status for r in reports if r.status != "ok"), "ok")
    if flags.json:
        runs = list(map(dataclasses.asdict, reports))
        print(json.dumps({"status": status, "runs": runs}))
    return 0 if status == "ok" else 1


if __name__ == "__main__":
    sys.exit(main())
