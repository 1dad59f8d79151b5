"""End-to-end tests in two stages: test-mode=build-only compiles them, and run-only runs them on a GPU."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import lit.formats

# lit provides both names.
config = globals()["config"]
lit_config = globals()["lit_config"]

# A feature is present if a small program links with these options. The simulated kits need none.
LINK_PROBES = {
    "cuda_dev_kit": [],
    "level_zero_dev_kit": [],
    "preview-breaking-changes-supported": ["--preview"],
}

suite = Path(__file__).parent

# The simulated GPUs: each one's selector and features.
GPUS = json.loads((suite / "devices.json").read_text())


def links(options: list[str]) -> bool:
    """Like the probes of real suites, this throws away the reason for a failure."""
    command = ["rtcc", *options, suite / "Inputs/probe.c", "-o", os.devnull]
    return subprocess.run(command, capture_output=True, check=False).returncode == 0


config.name = "Runtime"
config.suffixes = [".c"]
config.excludes = ["Inputs"]
config.test_format = lit.formats.ShTest()
config.test_source_root = str(suite)
config.test_exec_root = str(suite.parent / "build-e2e")

# The tests get the toolchain's libraries first. The probes don't: they inherit lit's own environment, so an older
# loader there takes their features away and leaves the build stage green.
driver = shutil.which("rtcc") or lit_config.fatal("rtcc is not on PATH: run build.sh, and add its bin directory")
config.environment["LD_LIBRARY_PATH"] = str(Path(driver).parent.parent / "lib")

features = {"linux"} | {feature for feature, options in LINK_PROBES.items() if links(options)}
devices = {}
mode = lit_config.params.get("test-mode")
gpu = lit_config.params.get("gpu")
if mode == "build-only":
    features.add("build-mode")
    commands = {"build": "rtcc %s", "build-preview": "rtcc --preview %s", "run": "true"}
elif mode == "run-only" and gpu in GPUS:
    selector, device_features = GPUS[gpu]
    features |= {"run-mode", "any-device-is-gpu"}
    devices[selector] = set(device_features)
    commands = {"build": "true", "build-preview": "true", "run": f"env ONEAPI_DEVICE_SELECTOR={selector}"}
else:
    lit_config.fatal("pass --param test-mode=build-only, or --param test-mode=run-only with --param gpu=cuda or pvc")

config.substitutions += [(f"%{{{name}}}", command) for name, command in commands.items()]
config.available_features = features.union(*devices.values())

if lit_config.params.get("print_features") == "True":
    lit_config.note("Global features: " + " ".join(sorted(features)))
    lit_config.note("Per-device features:")
    for selector, device_features in devices.items():
        lit_config.note(f"\t{selector}: " + " ".join(sorted(features | device_features)))
