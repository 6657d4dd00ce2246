# Snakemake reads these defaults by itself; its command line overrides them.
scheduler: greedy # the default solver stalls on thousands of jobs
rerun-incomplete: true # so that the same command goes on after an interruption
show-failed-logs: true
benchmark-extended: true # records each job's threads, for table_compute
nolock: true # a killed run would leave it behind; the Snakefile takes one that ends with the run
