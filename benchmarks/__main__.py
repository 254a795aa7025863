"""Times voxlens beside its peers, interleaved, after checking that their answers agree."""

import argparse
import importlib

import voxlens as vx

SUITES = (
    "main_job",
    "hashing",
    "neighbors",
    "reductions",
    "analysis",
    "change",
    "mapping",
    "registration",
    "volumes",
    "convolution",
    "verdicts",
    "builds",
    "reading",
    "converting",
    "streaming",
    "survey",
    "cores",
    "tiles",
    "pictures",
    "dashboard",
)
ON_GPU = "gpu", "gpu_jobs", "gpu_jztree", "gpu_volumes", "gpu_convolution"

parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
parser.add_argument(
    "suites", nargs="*", help=f"of {', '.join(SUITES)} (the default), {', '.join(ON_GPU)}"
)
parser.add_argument("--device", help="by default the first of vx.devices()")

if __name__ == "__main__":
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*SUITES, *ON_GPU}:
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    for suite in arguments.suites or SUITES:
        print(f"\n{suite}, on {arguments.device or vx.devices()[0]}", flush=True)
        importlib.import_module(f"benchmarks.{suite}").run(arguments.device)
