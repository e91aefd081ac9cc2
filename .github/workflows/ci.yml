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
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      # It installs the system packages that the tests need, and then calls nox.
      - run: sudo env "PATH=$PATH" .ci/run --error-on-missing-interpreters --session ${{ matrix.session }}
