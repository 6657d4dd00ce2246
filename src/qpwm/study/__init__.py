"""The paper's study, which Snakemake runs. The library and `xq` never import it."""
