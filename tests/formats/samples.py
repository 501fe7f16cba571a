"""A small file of each kind that `load` reads."""

import json
from pathlib import Path

SAVED = (Path(__file__).parent / "version1.json").read_text(encoding="utf-8")

CF4OCL = "comms\t0\t40\tWRITE_BUFFER\ncompute\t20\t120\tétape\ncomms\t100\t130\tREAD_BUFFER\n"

REPORT = {
    "memory": {"default space": 64, "space 'device'": 4096},
    "events": [
        {"name": "copy_host_to_dev", "duration": 2.0006, "provenance": "unknown", "details": {}},
        {
            "name": "main.segmap_1",
            "duration": 30,
            "provenance": "sum.fut:3:5-20->sum.fut:1:1-2:9",
            "details": {"grid": [4, 1, 1], "bytes": "many"},
        },
    ],
}
FUTHARK = json.dumps(REPORT, indent=1)

BENCH = json.dumps(
    {
        "sum.fut:main": {
            "datasets": {
                "small": {"runtimes": [40, 60], "bytes": {}, "profiling": REPORT},
                "data/large.in": {"runtimes": [900], "bytes": {"space 'device'": 8192}},
                "huge": "Out of memory",
            }
        }
    },
    indent=1,
)

ALL = {"saved": SAVED, "cf4ocl": CF4OCL, "futhark": FUTHARK, "bench": BENCH}
