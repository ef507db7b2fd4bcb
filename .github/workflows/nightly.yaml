name: Nightly
on:
  schedule:
  - cron: "17 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
jobs:
  minor:
    strategy:
      fail-fast: false
      matrix:
        kube: ["1.34", "1.35", "1.36", "1.37"]
        target: [test, vulncheck]
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: ./.github/actions/setup
    - run: make ${{ matrix.target }} KUBE=${{ matrix.kube }}
  soak:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
    - uses: actions/checkout@v5
      with:
        persist-credentials: false
    - uses: ./.github/actions/setup
    - run: make soak SEED=${{ github.run_number }}
