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
  library: # the workflow needs Linux, and the library does not
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    defaults:
      run:
        shell: bash
    env:
      PYTHONUTF8: "1" # for the tests' own files; test_portable.py checks that qpwm needs no default
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: >-
          pip install --constraint envs/constraints.txt '.[judge]'
          matplotlib minari minigrid pandas popgym pyarrow pytest tabulate
      - run: >-
          python -m pytest tests/judge
          tests/test_{all_pairs,array_inputs,bootstrap,cassandra,checking,collect,iqd,kernels}.py
          tests/test_{latents_files,planning,portable,recurrent_states,score,sees_memory,store,stress}.py
          tests/test_{diagnose,forks,memory_score,response_loss,sb3,teaching,xq_memo,xq_models}.py
