name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  ci:
    runs-on: ubuntu-24.04
    # Debian 12, for which .ci/run is written. Without --init nothing reaps the tests' orphans.
    container:
      image: python:3.11-bookworm
      options: --init
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - name: Install nvcc
        run: |
          .ci/install-nvcc /usr/local/cuda
          echo /usr/local/cuda/bin >>"$GITHUB_PATH"
      - run: .ci/run
