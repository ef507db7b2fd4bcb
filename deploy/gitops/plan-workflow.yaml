# A GitHub workflow for the repository that has your values. See docs/pull-requests.md.
# It needs a runner with kubectl, the plugin and gh, which may read the cluster and describe its instances.
name: node-labeler plan
on:
  pull_request:
    paths: [clusters/prod/node-labeler.yaml]   # REPLACE
permissions:
  contents: read
  pull-requests: write
jobs:
  plan:
    # A pull request from a fork must not reach a runner that has credentials.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted   # REPLACE
    env:
      VALUES: clusters/prod/node-labeler.yaml   # REPLACE
    steps:
    - uses: actions/checkout@v5
    - name: Check that the chart takes the values
      run: kubectl node-labeler validate --values="$VALUES"
    - name: Check the change
      run: kubectl node-labeler plan --check --output=markdown --values="$VALUES" >"$RUNNER_TEMP/plan.md"
    - name: Post the result
      if: ${{ !cancelled() }}
      env:
        GH_TOKEN: ${{ github.token }}
        NUMBER: ${{ github.event.pull_request.number }}
      run: |
        if [ -s "$RUNNER_TEMP/plan.md" ]; then
          gh pr comment "$NUMBER" --body-file="$RUNNER_TEMP/plan.md" --edit-last --create-if-none
        fi
