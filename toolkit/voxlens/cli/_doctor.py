"""`voxlens doctor`: what is here, whether it works, and how to get the rest."""

import argparse
import os
import platform
from importlib import metadata
from importlib.util import find_spec

import voxlens as vx
from voxlens.cli._messages import explain, printable
from voxlens.cli._self_test import self_test
from voxlens.runtime import INTEL_GPU_NEEDS, choose_device, install_command, why_missing

# By module: the extra that installs it, or None for what voxlens itself depends on.
_PACKAGES = {
    "numpy": None,
    "laspy": None,
    "lazrs": None,
    "pyproj": None,
    "pyarrow": None,
    "matplotlib": None,
    "dpctl": "sycl",
    "dpnp": "sycl",
    "ipywidgets": "notebook",
    "open3d": "open3d",
    "rasterio": "survey",
    "pye57": "survey",
    "torch": "torch",
    "distributed": "dask",
}
_SETTINGS = ("VOXLENS_DEVICE", "VOXLENS_NUM_THREADS", "DPCPP_CPU_NUM_CUS", "ONEAPI_DEVICE_SELECTOR")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--device", metavar="NAME", help="test only this device")


def run(args: argparse.Namespace) -> int:
    """Fails if a device that is present, or the one that was asked for, does not work."""
    system = f"{platform.system()} {platform.machine()}"
    print(f"voxlens {vx.__version__}, Python {platform.python_version()}, {system}")
    for name in _SETTINGS:
        if name in os.environ:
            print(f"{name}={printable(os.environ[name])}")

    print("\nPackages")
    distributions = metadata.packages_distributions()
    for module, extra in _PACKAGES.items():
        if find_spec(module) and module in distributions:
            print(f"  {module:<13}{metadata.version(distributions[module][0])}")
        else:
            print(f"  {module:<13}missing. Run: {install_command(extra)}")

    print("\nDevices")
    failed = []
    for device in [choose_device(args.device)] if args.device else vx.devices():
        doubles = "" if device.has_float64 else ", no float64"
        # Flushed first, so that a driver which crashes is named.
        print(f"  {device.name:<13}{device.description}{doubles}: ", end="", flush=True)
        try:
            self_test(device)
            print("self-test passed")
        except Exception as error:
            print(f"self-test FAILED: {explain(error)}")
            failed.append(device.name)
    for backend in ("sycl", "cuda", "host"):
        if reason := why_missing(backend):
            print(f"  {backend:<13}not available: {reason}")
    if not any(device.name.startswith("sycl:gpu") for device in vx.devices()):
        print(f"  {'Intel GPU':<13}none found. {INTEL_GPU_NEEDS}. None has run voxlens yet.")

    print(f"\nCommands run on {choose_device(args.device)}.")
    if failed:
        raise vx.DeviceError(
            f"the self-test failed on {', '.join(failed)}. Update the driver, or choose another "
            "device with --device or VOXLENS_DEVICE"
        )
    return 0
