"""Measure the ledger and its decisions: python scripts/benchmark_ledger [PART ...]

Each figure is a ratio to a yardstick that is taken in the same run. Times are CPU seconds, so that
other work on the machine distorts them less; latencies are on the clock.
"""

import argparse
import os
import platform
import tempfile
from pathlib import Path

import ageing
import bench
import deciding
import erasing
import histories
import policies
import recording
import rows
import scaling
import starting
import sweep
import tapes

PARTS = {
    "import": recording.importing,
    "monthly": tapes.monthly,
    "wide": tapes.wide,
    "node": recording.on_a_node,
    "audit": recording.auditing,
    "decide": deciding.deciding,
    "policy": policies.deciding,
    "start": starting.starting,
    "growth": starting.growing,
    "sweep": sweep.sweep,
    "erase": erasing.erasing,
    "scale": scaling.scaling,
    "age": ageing.ageing,
    "rows": rows.scaling,
    "history": histories.deciding,
    "train": recording.training,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}; by default all"
)
parser.add_argument("--taiwan", type=Path, help="UCI's Taiwan data as CSV; else generated loans")
parser.add_argument("--anvil", default="anvil", help="the program")
parser.add_argument("--peers", type=Path, help="a Python that has AutoGluon")
parser.add_argument(
    "--aged", type=Path, help="a folder that keeps the homes of `age` and `sweep` for next time"
)
other = parser.add_mutually_exclusive_group()
other.add_argument("--released", metavar="PROGRAM", help="another scoretrail, to compare with")
other.add_argument("--checkout", type=Path, help="or the folder of another commit's code")
parser.add_argument("--turns", type=int, default=3, help="of a comparison, for its median")
parser.add_argument(
    "--rows",
    type=int,
    nargs="+",
    default=[1_000_000, 10_000_000],
    metavar="N",
    help="the sizes of the table in `rows`. Below 500,000, start-up drowns the times",
)
parser.add_argument("--loans", type=int, default=10_000, help="of the large home in `sweep`")
parser.add_argument("--only", default="", metavar="PATTERN", help="what `sweep` times")
options = parser.parse_args()
cpus = Path("/proc/cpuinfo").read_text().splitlines() if Path("/proc/cpuinfo").exists() else []
name = next((line.partition(": ")[2] for line in cpus if "model name" in line), platform.machine())
print(f"{name}, {os.cpu_count()} cores, {platform.system()}, Python {platform.python_version()}")
for part in options.parts or PARTS:
    print(f"\n{part}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        if options.checkout:
            options.released = bench.program_of(options.checkout, Path(scratch))
        PARTS[part](Path(scratch), options)
