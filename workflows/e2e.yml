# Runs the end-to-end tests on one pool, with the toolchain of a job that the caller needs.
name: End-to-end tests

on:
  workflow_call:
    inputs:
      pool: { type: string, required: true }
      devices:
        description: As for ONEAPI_DEVICE_SELECTOR, such as level_zero:gpu
        type: string
        required: true
      stage:
        description: "`run-only` for the binaries that the build made, or `full` to compile them here"
        type: string
        default: run-only
      shard:
        description: Its part of the suite, such as 1/2
        type: string

permissions: {}

jobs:
  run:
    runs-on: [Linux, "${{ inputs.pool }}"]
    container: ${{ vars.TEST_IMAGE }}
    timeout-minutes: 120
    defaults:
      run: { shell: bash }
    env:
      DEVICES: ${{ inputs.devices }}
      STAGE: ${{ inputs.stage }}
    steps:
      - uses: actions/checkout@v4
        with:
          sparse-checkout: |
            llvm/utils/lit
            sycl/test-e2e
      - uses: lockstep/install-toolchain@v1
      - if: inputs.stage == 'run-only'
        uses: actions/download-artifact@v4
        with: { name: e2e-binaries, path: build-e2e }
      - name: Configure the tests
        if: inputs.stage == 'full'
        run: cmake -G Ninja -S sycl/test-e2e -B build-e2e -DCMAKE_CXX_COMPILER="$LOCKSTEP_TOOLCHAIN/bin/clang++"
      - name: List the devices
        run: sycl-ls --verbose
      - uses: lockstep/test@v1
        with:
          suite: e2e
          stage: ${{ inputs.stage }}
          shard: ${{ inputs.shard }}
          retries: 1
          run: >-
            python3 llvm/utils/lit/lit.py -v build-e2e --timeout 600
            --param test-mode="$STAGE" --param sycl_devices="$DEVICES" --param print_features=True
