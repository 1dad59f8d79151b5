name: Run tests
description: Runs a command with the toolchain first in both paths, and records its tests and the features that they probed.
inputs:
  run: { description: The command, required: true }
  suite: { description: Its name in the history, required: true }
  stage: { description: "full, build-only or run-only", default: full }
  results: { description: The reports that the command writes if it is not lit }
  log: { description: The file that has lit's output if the command does not print it }
  shard: { description: A part of the tests such as 2/4 }
  retries: { description: How often the tests that fail are tried again }
runs:
  using: composite
  steps:
    - if: inputs.stage == 'run-only'
      uses: actions/download-artifact@v4
      with:
        pattern: lockstep-record-*
        path: ${{ runner.temp }}/lockstep/records
        merge-multiple: true
    - id: test
      shell: bash
      env:
        WITH_RUN: ${{ inputs.run }}
        WITH_SUITE: ${{ inputs.suite }}
        WITH_STAGE: ${{ inputs.stage }}
        WITH_RESULTS: ${{ inputs.results }}
        WITH_LOG: ${{ inputs.log }}
        WITH_SHARD: ${{ inputs.shard }}
        WITH_RETRIES: ${{ inputs.retries }}
      run: >-
        lockstep test --suite="$WITH_SUITE" --stage="$WITH_STAGE" --results="$WITH_RESULTS" --log="$WITH_LOG"
        --shard="$WITH_SHARD" --retries="$WITH_RETRIES" -- "$WITH_RUN"
    - if: always() && steps.test.outputs.record != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ steps.test.outputs.artifact }}
        path: ${{ steps.test.outputs.record }}
