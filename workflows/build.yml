# Builds the toolchain, publishes it, and compiles the end-to-end tests with it. The other workflows call this one.
name: Build

on:
  workflow_call:
    inputs:
      cc: { type: string, default: gcc }
      cxx: { type: string, default: g++ }
      configure:
        description: More arguments for buildbot/configure.py
        type: string
        default: --cuda --hip
      e2e-binaries:
        description: Whether to compile the end-to-end tests as well
        type: boolean
        default: true
    outputs:
      usable:
        description: "`true` once there is something to test, even if the unit tests then fail"
        value: ${{ jobs.build.outputs.usable }}

permissions: {}

jobs:
  build:
    runs-on: [Linux, build]
    container: ${{ vars.BUILD_IMAGE }}
    timeout-minutes: 240
    defaults:
      run: { shell: bash }
    env:
      CC: ${{ inputs.cc }}
      CXX: ${{ inputs.cxx }}
    outputs:
      usable: ${{ steps.toolchain.outcome == 'success' && (steps.binaries.outcome == 'success' || !inputs.e2e-binaries) }}
    steps:
      - uses: actions/checkout@v4
      - name: Configure
        env: { MORE: "${{ inputs.configure }}" }
        run: |
          python3 buildbot/configure.py --obj-dir build --build-type Release $MORE \
            --cmake-opt=-DCMAKE_C_COMPILER_LAUNCHER=ccache --cmake-opt=-DCMAKE_CXX_COMPILER_LAUNCHER=ccache
      - name: Compile
        run: cmake --build build --target deploy-sycl-toolchain install-FileCheck install-not
      - id: toolchain
        uses: lockstep/publish-toolchain@v1
        with: { path: build/install }

      - name: Configure the end-to-end tests
        if: inputs.e2e-binaries
        run: cmake -G Ninja -S sycl/test-e2e -B build-e2e -DCMAKE_CXX_COMPILER="$LOCKSTEP_TOOLCHAIN/bin/clang++"
      - name: Compile the end-to-end tests
        id: compiled
        if: inputs.e2e-binaries
        uses: lockstep/test@v1
        with:
          suite: e2e
          stage: build-only
          run: >-
            python3 llvm/utils/lit/lit.py -v build-e2e
            --param test-mode=build-only --param sycl_build_targets=all --param print_features=True
      # One test that doesn't compile must not keep the others from running.
      - id: binaries
        if: ${{ !cancelled() && steps.compiled.outcome != 'skipped' }}
        uses: actions/upload-artifact@v4
        with: { name: e2e-binaries, path: build-e2e, include-hidden-files: true }

      - name: Test the runtime without a device
        if: ${{ !cancelled() && steps.toolchain.outcome == 'success' }}
        uses: lockstep/test@v1
        with: { suite: sycl, run: cmake --build build --target check-sycl }
