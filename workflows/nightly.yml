# Every pool, with the tests compiled where they run. Its toolchain is kept for `retention.nightly`.
name: Nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:
    inputs:
      configure:
        description: More arguments for buildbot/configure.py
        default: --cuda --hip

concurrency: nightly-${{ github.ref }}

jobs:
  build:
    uses: ./.lockstep/workflows/build.yml
    with:
      configure: ${{ inputs.configure || '--cuda --hip' }}
      e2e-binaries: false

  e2e:
    name: e2e (${{ matrix.on.pool }}, ${{ matrix.shard }}/2)
    needs: build
    if: ${{ !cancelled() && needs.build.outputs.usable == 'true' }}
    strategy:
      fail-fast: false
      matrix:
        on:
          - { pool: pvc, devices: "level_zero:gpu;opencl:gpu" }
          - { pool: cuda, devices: "cuda:gpu" }
          - { pool: hip, devices: "hip:gpu" }
          - { pool: cpu, devices: "opencl:cpu" }
        shard: [1, 2]
    uses: ./.lockstep/workflows/e2e.yml
    with:
      pool: ${{ matrix.on.pool }}
      devices: ${{ matrix.on.devices }}
      stage: full
      shard: ${{ matrix.shard }}/2
