name: Install a toolchain
description: Installs what an earlier job has published, first in PATH and LD_LIBRARY_PATH.
inputs:
  name: { description: For a workflow with several, default: default }
  at: { description: A second path at which this job finds it }
outputs:
  path: { description: Where it is installed, value: "${{ steps.install.outputs.path }}" }
  digest: { description: Its digest if the server has it, value: "${{ steps.install.outputs.digest }}" }
runs:
  using: composite
  steps:
    # A pattern may match nothing, as it does when the server has the toolchain.
    - uses: actions/download-artifact@v4
      with:
        pattern: lockstep-toolchain-${{ inputs.name }}
        path: ${{ runner.temp }}/lockstep/hand-over/${{ inputs.name }}
        merge-multiple: true
    - id: install
      shell: bash
      env:
        WITH_NAME: ${{ inputs.name }}
        WITH_AT: ${{ inputs.at }}
      run: lockstep toolchain install --name="$WITH_NAME" --at="$WITH_AT"
