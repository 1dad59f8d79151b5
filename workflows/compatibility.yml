# Do programs that the last release compiled still run on today's runtime? The release's own tests are compiled with
# its stored toolchain, then run with this commit's. Set LAST_RELEASE in the policy's `vars` to the release's tag.
name: Compatibility

on:
  schedule:
    - cron: "47 4 * * 6"
  workflow_dispatch:
    inputs:
      release:
        description: A tag, in place of LAST_RELEASE

permissions: {}

env:
  RELEASE: ${{ inputs.release || vars.LAST_RELEASE || 'LAST_RELEASE-is-not-set' }}

defaults:
  run: { shell: bash }

jobs:
  today:
    uses: ./.lockstep/workflows/build.yml
    with: { e2e-binaries: false }

  compile:
    runs-on: [Linux, build]
    container: ${{ vars.BUILD_IMAGE }}
    steps:
      - &tests-of-the-release
        uses: actions/checkout@v4
        with:
          ref: ${{ env.RELEASE }}
          sparse-checkout: |
            llvm/utils/lit
            sycl/test-e2e
      - uses: lockstep/install-toolchain@v1
        with: { from: "${{ env.RELEASE }}" }
      - name: Configure the tests
        run: cmake -G Ninja -S sycl/test-e2e -B build-e2e -DCMAKE_CXX_COMPILER="$LOCKSTEP_TOOLCHAIN/bin/clang++"
      - uses: lockstep/test@v1
        with:
          suite: compatibility
          stage: build-only
          run: python3 llvm/utils/lit/lit.py -v build-e2e --param test-mode=build-only --param print_features=True
      - uses: actions/upload-artifact@v4
        with: { name: release-binaries, path: build-e2e, include-hidden-files: true }

  run:
    needs: [today, compile]
    runs-on: [Linux, pvc]
    container: ${{ vars.TEST_IMAGE }}
    steps:
      - *tests-of-the-release
      # It has the same name, and so the same path, as the toolchain that the binaries were linked with.
      - uses: lockstep/install-toolchain@v1
      - uses: actions/download-artifact@v4
        with: { name: release-binaries, path: build-e2e }
      - name: List the devices
        run: sycl-ls --verbose
      - uses: lockstep/test@v1
        with:
          suite: compatibility
          stage: run-only
          run: >-
            python3 llvm/utils/lit/lit.py -v build-e2e --timeout 600
            --param test-mode=run-only --param sycl_devices=level_zero:gpu --param print_features=True
