name: Wheels

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, extras: all }
          - { os: ubuntu-24.04-arm, extras: all }
          - { os: macos-15, extras: all }
          - { os: windows-2025, extras: all }
          # Not every dependency of the extras has a wheel for these two.
          - { os: macos-15-intel, extras: none }
          - { os: windows-11-arm, extras: none }
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist
          manylinux: auto
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.os }}
          path: dist
      - name: Test the kernels
        run: cargo test --workspace --exclude swarmfit-bindings --locked --target-dir "$RUNNER_TEMP/target"
      - name: Test the wheel alone
        run: |
          python -m pip install --upgrade pip pytest dist/*.whl
          python -m pytest --noconftest --pyargs swarmfit.optimize swarmfit.analysis.study swarmfit.functions
      - name: Test the wheel with its extras
        if: matrix.extras == 'all'
        run: |
          wheels=(dist/*.whl)
          python -m pip install --group dev "${wheels[0]}[all]"
          python -m pytest tests
        env:
          CI: "" # the shaders' tests then skip where there is no adapter

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: PyO3/maturin-action@v1
        with:
          command: sdist
          args: --out dist
      - run: |
          python -m pip install dist/*.tar.gz
          swarmfit compare sphere --runs 5
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist
