name: CI
on: [pull_request, push]

jobs:
  build:
    runs-on: [Linux, build]
    steps:
      - uses: actions/checkout@v4
      - name: Build the toolchain
        run: ./build.sh install
      - uses: lockstep/publish-toolchain@v1
        with:
          path: install
          # Khronos's OpenCL loader reads the first variable. conda-forge's reads only the second, and without it
          # loads the CPU runtime from the place where the release was first installed.
          env: |
            OCL_ICD_FILENAMES={root}/lib/intel-ocl-cpu/libintelocl.so
            OCL_ICD_VENDORS={root}/lib/intel-ocl-cpu/libintelocl.so
      - name: Build the tests
        uses: lockstep/test@v1
        with:
          suite: e2e
          stage: build-only
          run: lit -v e2e --param test-mode=build-only --param print_features=True
      - uses: actions/upload-artifact@v4
        with: { name: e2e-bin, path: build-e2e }

  e2e:
    needs: build
    runs-on: [Linux, opencl-cpu]
    steps:
      - uses: actions/checkout@v4
      - uses: lockstep/install-toolchain@v1
      - uses: actions/download-artifact@v4
        with: { name: e2e-bin, path: build-e2e }
      - name: Run the tests
        uses: lockstep/test@v1
        with:
          suite: e2e
          stage: run-only
          run: lit -v e2e --param test-mode=run-only --param print_features=True
