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
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: sudo apt-get update && sudo apt-get install --yes libegl1 libgl1 libgl1-mesa-dri libglu1-mesa
      # Weekly, and when started by hand, it runs every test.
      - run: ./check ${{ contains(fromJSON('["schedule", "workflow_dispatch"]'), github.event_name) && '--full' || '' }}
  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes libegl1 libgl1 libgl1-mesa-dri libglu1-mesa
      - run: pip install uv && uv venv
      # The SLURM plugin asks for a newer numpy than qpwm does, so the core's bounds override it.
      - run: uv pip compile --resolution lowest-direct --no-deps pyproject.toml --output-file core.txt
      - run: uv pip install --overrides core.txt --resolution lowest-direct --requirements pyproject.toml --extra all
      - run: uv pip install --overrides core.txt --editable '.[all,dev]' # keeps what is installed
      - run: source .venv/bin/activate && python -m pytest --numprocesses 2 --dist loadfile
