name: Test

on:
  push:
  pull_request:
  schedule:
    - cron: "0 5 * * 1" # pre-releases appear without a push

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - name: Run the README's test command
        run: grep -m1 'venv.*pytest' README.md | bash -e
        shell: bash

  check:
    name: ${{ matrix.step }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        step: [lint, types, losses, explorer, docs, prerelease]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version-file: .python-version
      - run: .ci/check ${{ matrix.step }}
