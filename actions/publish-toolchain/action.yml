name: Publish a toolchain
description: Hands a toolchain to later jobs, and puts it first in PATH and LD_LIBRARY_PATH for the rest of this one.
inputs:
  path: { description: Its directory, required: true }
  name: { description: For a workflow with several, default: default }
  bin: { description: Its directories for PATH }
  lib: { description: Its directories for LD_LIBRARY_PATH }
  env: { description: Variables that it sets }
  at: { description: A second path at which jobs find it }
  programs: { description: Those that have to be able to start }
outputs:
  path: { description: Where it is installed, value: "${{ steps.publish.outputs.path }}" }
  digest: { description: Its digest if the server has it, value: "${{ steps.publish.outputs.digest }}" }
runs:
  using: composite
  steps:
    - id: publish
      shell: bash
      env:
        WITH_PATH: ${{ inputs.path }}
        WITH_NAME: ${{ inputs.name }}
        WITH_BIN: ${{ inputs.bin }}
        WITH_LIB: ${{ inputs.lib }}
        WITH_ENV: ${{ inputs.env }}
        WITH_AT: ${{ inputs.at }}
        WITH_PROGRAMS: ${{ inputs.programs }}
      run: >-
        lockstep toolchain publish --name="$WITH_NAME" --bin="$WITH_BIN" --lib="$WITH_LIB" --env="$WITH_ENV"
        --at="$WITH_AT" --programs="$WITH_PROGRAMS" -- "$WITH_PATH"
    - if: steps.publish.outputs.archive != ''
      uses: actions/upload-artifact@v4
      with:
        name: lockstep-toolchain-${{ inputs.name }}
        path: ${{ steps.publish.outputs.archive }}
        compression-level: 0
        overwrite: true
