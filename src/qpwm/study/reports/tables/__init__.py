"""One module for each table, with its figure and its audit if it has them.

A module declares any of `TABLE`, `FIGURE` and `AUDIT`. The functions `table`, `figure` and
`measure` make them. The module `memory`, for instance, gives the targets `table_memory` and
`figure_memory`, and the files `audits/memory/<domain>.parquet`.
"""
