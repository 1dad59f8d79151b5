"""SYCL tests in two stages: test-mode=build-only compiles them, and run-only runs them on the OpenCL CPU device."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import lit.formats

# lit provides both names.
config = globals()["config"]
lit_config = globals()["lit_config"]

DEVICE = "opencl:cpu"

suite = Path(__file__).parent
compiler = shutil.which("icpx") or lit_config.fatal("icpx is not on PATH: run build.sh, and add its bin directory")
toolchain = Path(compiler).resolve().parent.parent

# A feature is present if a small program links with these arguments.
LINK_PROBES = {
    "opencl_dev_kit": [f"{suite}/Inputs/opencl.cpp", f"-I{toolchain}/include", f"-L{toolchain}/lib", "-lOpenCL"],
    "preview-breaking-changes-supported": [f"{suite}/Inputs/preview.cpp", "-fpreview-breaking-changes"],
}


def links(arguments: list[str]) -> bool:
    """Like the probes of intel/llvm, this runs in lit's own environment and throws away the reason for a failure."""
    command = [compiler, "-fsycl", *arguments, "-o", os.devnull]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


def probe_device() -> set[str]:
    """The aspects and sub-group sizes that sycl-ls lists."""
    environment = os.environ | {"ONEAPI_DEVICE_SELECTOR": DEVICE}
    listing = subprocess.run(["sycl-ls", "--verbose"], env=environment, capture_output=True, text=True, check=False)
    aspects = re.search(r"Aspects *:(.*)", listing.stdout)
    sizes = re.search(r"info::device::sub_group_sizes:(.*)", listing.stdout)
    if not aspects or not sizes:
        lit_config.fatal(f"sycl-ls finds no {DEVICE} device: check the OCL_ICD_* variables\n{listing.stderr}")
    return {f"aspect-{name}" for name in aspects[1].split()} | {f"sg-{size}" for size in sizes[1].split()}


config.name = "SYCL"
config.suffixes = [".cpp"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(suite)
config.test_exec_root = str(suite.parent / "build-e2e")
config.environment |= {name: value for name, value in os.environ.items() if name.startswith("OCL_ICD_")}

features = {"linux"} | {feature for feature, arguments in LINK_PROBES.items() if links(arguments)}
devices = {}
mode = lit_config.params.get("test-mode")
if mode == "build-only":
    features.add("build-mode")
    commands = {"build": "icpx -fsycl %s", "run": "true"}
elif mode == "run-only":
    features |= {"run-mode", "any-device-is-cpu"}
    devices[DEVICE] = probe_device()
    commands = {"build": "true", "run": f"env ONEAPI_DEVICE_SELECTOR={DEVICE}"}
else:
    lit_config.fatal("pass --param test-mode=build-only or --param test-mode=run-only")

config.substitutions += [(f"%{{{name}}}", command) for name, command in commands.items()]
config.substitutions.append(("%{toolchain}", str(toolchain)))
config.available_features = features.union(*devices.values())

if lit_config.params.get("print_features") == "True":
    lit_config.note("Global features: " + " ".join(sorted(features)))
    lit_config.note("Per-device features:")
    for selector, device_features in devices.items():
        lit_config.note(f"\t{selector}: " + " ".join(sorted(features | device_features)))
