"""Usage: prepare.py CASE DIRECTORY DPCPP. Makes a benchmark's input, inside the job that hands it over."""

import os
import random
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

# Not libsycl-jit, which is a compiler.
RUNTIME = ("libur_", "libsycl.so", "libsycl-preview.so")


def files(root: Path) -> Iterator[Path]:
    return (path for path in root.rglob("*") if path.is_file() and not path.is_symlink())


def rewrite(path: Path, offsets: range, length: int) -> None:
    path.chmod(path.stat().st_mode | 0o200)
    with path.open("r+b") as file:
        for offset in offsets:
            os.pwrite(file.fileno(), os.urandom(length), offset)


def is_large_elf(path: Path) -> bool:
    with path.open("rb") as file:
        return path.stat().st_size > 1_000_000 and file.read(4) == b"\x7fELF"


def toolchain(case: str, root: Path, dpcpp: str) -> None:
    # Like a build, this gives every file a new time.
    subprocess.run(["cp", "-R", dpcpp, root], check=True)
    for path in files(root):
        size = path.stat().st_size
        if case == "runtime" and path.name.startswith(RUNTIME) and is_large_elf(path):
            # A byte in every 64 KiB, so that no part of the file can be reused.
            rewrite(path, range(1 << 16, size - (1 << 16), 1 << 16), 1)
        if case == "stamp" and is_large_elf(path):
            rewrite(path, range(size // 2, size // 2 + 1), 40)


def compiled_tests(root: Path, dpcpp: str, count: int) -> None:
    """One real SYCL test, under many names and with a build id for each."""
    source = Path("test.cpp")
    source.write_text("#include <sycl/sycl.hpp>\nint main() { sycl::queue().single_task([] {}).wait(); }\n")
    command = [f"{dpcpp}/bin/icpx", "-fsycl", "-g", source, "-o", root / "0.out"]
    subprocess.run(command, check=True, env={**os.environ, "LD_LIBRARY_PATH": f"{dpcpp}/lib"})
    binary = (root / "0.out").read_bytes()
    for number in range(1, count):
        (root / f"{number}.out").write_bytes(os.urandom(20) + binary[20:])


def main(case: str, root: Path, dpcpp: str) -> None:
    kind, _, amount = case.partition("-")
    if not amount:
        return toolchain(case, root, dpcpp)
    root.mkdir()
    if kind == "tests":
        compiled_tests(root, dpcpp, int(amount))
    elif kind == "files":
        for number in range(int(amount)):
            directory = root / str(number // 500)
            directory.mkdir(exist_ok=True)
            (directory / f"{number}.txt").write_text(os.urandom(random.randrange(20, 500)).hex())
    else:
        with (root / "large").open("wb") as file:
            for _ in range(int(amount)):
                file.write(os.urandom(1_000_000))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
