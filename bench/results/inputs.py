"""The inputs of the results benchmark, and the peer that Lockstep is timed against."""

import json
import random
import sqlite3
import sys
import time
from pathlib import Path


def write_report(path: str, count: int, passes: str, failing: int) -> None:
    """As lit writes it. lit's own shell gives each pass a transcript; an external shell gives it none."""
    chance = random.Random(count)
    tests = []
    for number in range(count):
        name = f"Area{number % 97}/feature_{chance.randrange(10**6)}/case_{number}.cpp"
        code = "FAIL" if number < failing else "UNSUPPORTED" if number % 10 == 0 else "PASS"
        command = f"env ONEAPI_DEVICE_SELECTOR=cuda:gpu /work/build-e2e/Output/{name}.tmp.out"
        transcript = f"Command Output (stdout):\n--\n# RUN: at line 2\n{command}\n# executed command: {command}\n"
        output = {
            "FAIL": f"Exit Code: 1\n\n{transcript}# error: command failed with exit status: 1\n\n--\n",
            "UNSUPPORTED": "Test requires the following unavailable features: aspect-fp16",
            "PASS": f"Exit Code: 0\n\n{transcript}\n--\n" if passes == "transcripts" else "",
        }[code]
        tests.append({"code": code, "elapsed": chance.random() * 9, "name": f"SYCL :: {name}", "output": output})
    report = {"__version__": [23, 1, 8], "elapsed": 1.0, "tests": tests}
    Path(path).write_text(json.dumps(report, indent=2, sort_keys=True))


def write_log(path: str, megabytes: int) -> None:
    lines = "".join(f"[{number}/9000] Building CXX object lib/File{number}.cpp.o\n" for number in range(30_000))
    with Path(path).open("w") as log:
        log.writelines(lines[:999_999] + "\n" for _ in range(megabytes))
        log.write("lit: lit.cfg.py:1: note: Global features: linux zstd\n")


def parse_and_insert(path: str, database: str) -> None:
    """Prints the seconds that it took, which leave out Python's own start."""
    connection = sqlite3.connect(database)
    connection.execute("CREATE TABLE IF NOT EXISTS results (name TEXT, code TEXT, seconds REAL, output TEXT)")
    started = time.perf_counter()
    tests = json.loads(Path(path).read_bytes())["tests"]
    # As in Lockstep, a pass keeps no output.
    rows = ((t["name"], t["code"], t["elapsed"], "" if t["code"] == "PASS" else t["output"]) for t in tests)
    connection.executemany("INSERT INTO results VALUES (?, ?, ?, ?)", rows)
    connection.commit()
    print(time.perf_counter() - started)


match sys.argv[1:]:
    case ["report", path, count, passes, failing]:
        write_report(path, int(count), passes, int(failing))
    case ["log", path, megabytes]:
        write_log(path, int(megabytes))
    case ["peer", path, database]:
        parse_and_insert(path, database)
    case _:
        sys.exit("usage: inputs.py report PATH COUNT PASSES FAILING | log PATH MEGABYTES | peer PATH DATABASE")
