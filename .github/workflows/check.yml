name: check
on:
  push:
  pull_request:
  workflow_dispatch:
  schedule:
    - cron: "0 3 * * 1"
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 75
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install --yes libegl1 libgl1 libgl1-mesa-dri libglu1-mesa
      # Weekly, and when started by hand, it runs every test.
      - run: ./check ${{ contains(fromJSON('["schedule", "workflow_dispatch"]'), github.event_name) && '--full' || '' }}
