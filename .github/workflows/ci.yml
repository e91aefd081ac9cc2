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
  nox:
    name: ${{ matrix.session }} on ${{ matrix.python }}
    runs-on: ubuntu-24.04
    container:
      # .ci/run installs Debian 12's packages, some of which Ubuntu lacks.
      image: python:${{ matrix.python }}-bookworm
      # The tests check that processes end, so orphans must be reaped. Chromium needs the memory.
      options: --init --shm-size=2g
    env:
      # PyPI's PyTorch brings CUDA and Triton, which take gigabytes and are not used.
      PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        session: [lint, typing, imports, docs, tests, system, libraries, packaging-3.11]
        python: ["3.11"]
        include:
          - { session: tests, python: "3.13" }
          - { session: packaging-3.13, python: "3.13" }
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The tests ask git for the project's files, which are not the container's user's.
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      # It installs the system packages that the tests need, and then calls nox.
      - run: .ci/run --error-on-missing-interpreters --session ${{ matrix.session }}
