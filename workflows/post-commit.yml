# Tests what was merged. Its results are the baselines of later pull requests.
name: Post-commit

on:
  push:
    branches: [sycl, "sycl-rel-**"]
    # A release's toolchain is kept for good, for compatibility.yml and the ABI check.
    tags: ["v*"]

# When merges come faster than builds, the newest waits and those between are left out.
concurrency: post-commit-${{ github.ref }}

jobs:
  build:
    uses: ./.lockstep/workflows/build.yml
    with: { cc: clang, cxx: clang++ }

  e2e:
    name: e2e (${{ matrix.pool }})
    needs: build
    if: ${{ !cancelled() && needs.build.outputs.usable == 'true' }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { pool: pvc, devices: "level_zero:gpu;opencl:gpu" }
          - { pool: cuda, devices: "cuda:gpu" }
    uses: ./.lockstep/workflows/e2e.yml
    with:
      pool: ${{ matrix.pool }}
      devices: ${{ matrix.devices }}
