# One build, then the end-to-end tests on each kind of GPU. A newer push cancels the older run by itself.
name: Pre-commit

on:
  pull_request:
    branches: [sycl, "sycl-rel-**"]
    paths-ignore: ["**.md", "sycl/doc/**"]
  merge_group:

jobs:
  build:
    uses: ./.lockstep/workflows/build.yml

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
          - { pool: hip, devices: "hip:gpu" }
    uses: ./.lockstep/workflows/e2e.yml
    with:
      pool: ${{ matrix.pool }}
      devices: ${{ matrix.devices }}
