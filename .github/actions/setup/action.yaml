name: Set up
description: Installs Go and micromamba. The Makefile installs the other programs.
inputs:
  release:
    description: Take nothing from an earlier job or from another publisher's action. The Makefile then builds its tools with Go.
    default: "false"
runs:
  using: composite
  steps:
  - uses: actions/setup-go@v6
    with:
      # The patch is fixed, because a release can be repeated only with the same Go.
      # Raise it when the nightly `make vulncheck` finds a flaw in the standard library.
      go-version: "1.26.10"
      cache: ${{ inputs.release != 'true' }}
  - if: inputs.release != 'true'
    uses: mamba-org/setup-micromamba@v2
    with:
      init-shell: none
