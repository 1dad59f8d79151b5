name: Stress
on:
  workflow_dispatch:
    inputs:
      pool: { description: Where to run, type: choice, options: [cuda, pvc], default: cuda }
      rounds: { description: How many rounds to run, type: number, default: 20 }
jobs:
  stress:
    runs-on: [Linux, "${{ inputs.pool }}"]
    steps:
      - uses: actions/checkout@v4
      - run: ./build.sh install
      - uses: lockstep/publish-toolchain@v1
        with: { path: install }
      - name: Sum, over and over
        env: { ROUNDS: "${{ inputs.rounds }}" }
        run: |
          rtcc e2e/sum.c -o sum
          for round in $(seq "$ROUNDS"); do
            echo "::group::Round $round"
            ./sum
            printf '\033[32mpassed\033[0m\n'
            echo "::endgroup::"
            sleep 1
          done
