# For `--sdm conda`. Snakemake copies this file, so the checkout is named from its own folder:
# run the workflow from the checkout's root.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --constraint ../../envs/constraints.txt
      - --editable ../..[all]
