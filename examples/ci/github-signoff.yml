# Copy to .github/workflows/signoff.yml, and edit the matrix to suit your runners.
name: Sign-off

on:
  workflow_dispatch:
    inputs:
      seed:
        description: The seed that the reviewer chose
        required: true

permissions:
  contents: read

env:
  KCONFORM_SOURCE: . # What pip installs: a checkout of kconform, a wheel or a git address.
  CLAIM: --profile llm-inference-1 # With any --feature NAME, --dtype DTYPE or --suite DIR.
  SEED: ${{ inputs.seed }}

jobs:
  run:
    name: ${{ matrix.device.label }} ${{ matrix.shard }}/${{ matrix.shards }}
    runs-on: ${{ matrix.device.runner }}
    strategy:
      fail-fast: false
      matrix:
        device:
          - {label: h100, backend: cuda, runner: [self-hosted, h100]}
          - {label: ascend-910b, backend: npu, runner: [self-hosted, ascend-910b]}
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
          read -ra claim <<< "$CLAIM"
          kconform run "${claim[@]}" --seed "$SEED" --backend "$BACKEND" --label "$LABEL" \
            --shard "$SHARD/$SHARDS" --out "package/$LABEL-$SHARD"
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: shard-${{ matrix.device.label }}-${{ matrix.shard }}
          path: |
            package/*/*.jsonl
            package/*/outputs
          overwrite: true

  verify:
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
          pattern: shard-*
          path: package
      - name: Verify
        id: verify
        run: |
          read -ra claim <<< "$CLAIM"
          kconform verify package "${claim[@]}" --seed "$SEED" --out package
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: package
          path: package
          overwrite: true
