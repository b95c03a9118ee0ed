# Copy to .github/workflows/conformance.yml, and edit the matrix to suit your runners.
name: Conformance

# No pull_request: a fork's code must not reach self-hosted runners.
on:
  push:
  workflow_dispatch:
    inputs:
      new_baseline:
        description: Compare with nothing, to accept a known failure or lost coverage
        type: boolean

permissions:
  contents: read
  actions: read # To fetch the baseline.

env:
  KCONFORM_SOURCE: . # What pip installs: a checkout of kconform, a wheel or a git address.
  RUN_OPTIONS: --level standard # Such as --suite DIR or --op NAME.

jobs:
  run:
    name: ${{ matrix.device.label }} ${{ matrix.shard }}/${{ matrix.shards }}
    runs-on: ${{ matrix.device.runner }}
    strategy:
      fail-fast: false
      matrix:
        device:
          - {label: cpu, backend: cpu, runner: [ubuntu-latest]}
          - {label: h100, backend: cuda, runner: [self-hosted, h100]}
          - {label: ascend-910b, backend: npu, runner: [self-hosted, ascend-910b]}
          - {label: mlu590, backend: mlu, runner: [self-hosted, mlu590]}
        shards: [2]
        shard: [1, 2]
    env:
      LABEL: ${{ matrix.device.label }}
      BACKEND: ${{ matrix.device.backend }}
      SHARD: ${{ matrix.shard }}
      SHARDS: ${{ matrix.shards }}
    steps:
      - uses: actions/checkout@v4
      - name: Install beside the runner's own torch
        run: |
          python3 -m venv --system-site-packages "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install "$KCONFORM_SOURCE"
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"
      - name: Run this shard
        id: shard
        run: |
          read -ra options <<< "$RUN_OPTIONS"
          kconform run --backend "$BACKEND" --label "$LABEL" --shard "$SHARD/$SHARDS" \
            --out "results/$LABEL-$SHARD" "${options[@]}"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: results-${{ matrix.device.label }}-${{ matrix.shard }}
          path: results/**/*.jsonl
          overwrite: true

  report:
    needs: run
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install
        run: pip install "$KCONFORM_SOURCE"
      - uses: actions/download-artifact@v4
        with:
          pattern: results-*
          path: results
      - name: Fetch the baseline, the default branch's last green run
        if: ${{ !inputs.new_baseline }}
        env:
          GH_TOKEN: ${{ github.token }}
          BRANCH: ${{ github.event.repository.default_branch }}
        run: |
          id=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch "$BRANCH" --status success \
            --limit 1 --json databaseId --jq '.[].databaseId')
          if [ -z "$id" ] || ! gh run download "$id" --pattern 'results-*' --dir baseline; then
            rm -rf baseline
            echo "::warning::There is no baseline, so nothing is compared."
          fi
      - name: Merge
        id: merge
        if: ${{ !cancelled() }}
        run: |
          options=()
          if [ -d baseline ]; then options=(--baseline baseline); fi
          status=0
          kconform report results --out report "${options[@]}" || status=$?
          cat report/summary.md >> "$GITHUB_STEP_SUMMARY"
          exit "$status"
      - name: Compare with the baseline
        id: diff
        if: ${{ !cancelled() }}
        run: if [ -d baseline ]; then kconform diff baseline results --html report/diff.html; fi
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: report
          path: report
          overwrite: true
