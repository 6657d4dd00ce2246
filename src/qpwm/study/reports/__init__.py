"""The study's tables and figures, audits included.

registry.py      lists every table, by its section of the report
tables/          one module for each table: its title, its inputs and its code
declarations.py  what a module states its title and inputs with
shared/          rows and panels that several tables have in common

making.py        makes one table or figure from files, which files.py reads and writes
results.py       `Results`, the measurements that a table is made from
table.py         `Table`, and its renderings
style.py         the look of all figures
methods.py       the key to the methods
page/            the report's one page
watch/           an episode as a GIF
"""
