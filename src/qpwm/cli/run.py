"""`qpwm run`, which is also `./reproduce`: Snakemake with our Snakefile, display and help."""

import os
import sys
from importlib.util import find_spec
from textwrap import fill

from qpwm.config.loading import FOLDER, PRESETS, ROOT
from qpwm.workflow.targets import TARGETS

_HELP = """\
Usage: qpwm run [TARGET ...] [--config KEY=VALUE ...] [OPTIONS]
In a checkout, ./reproduce installs what is missing and then does the same.

Targets:
  quickstart        Every method on one task, in minutes
  all               The whole study and its report (the default)
  episodes          One row for each evaluation episode
  export_heldout    Histories to score your own model on
  export_train      Histories to train your own model on
  table_NAME        NAME is one of:
{tables}
  figure_NAME       NAME is one of:
{figures}

Presets, as in --config preset=smoke:
{presets}

Options:
  --config KEY=VALUE ...  Settings, as in domains=gridworld 'seeds=[1,2]'. Put targets before it
  --configfile FILE       The same from a YAML file
  --cores N               By default all
  --slurm                 Submit the jobs to SLURM
  -n                      List the jobs, and run none; `qpwm estimate` says what they would cost
  --verbose               Snakemake's own log, in place of the display
Any other option goes to Snakemake: see `python -m snakemake --help`."""


def launch(arguments: list[str], slurm: bool) -> None:
    if {"-h", "--help"} & set(arguments):
        return print(usage())
    if not find_spec("snakemake"):
        raise ModuleNotFoundError(name="snakemake")
    where = ["--profile", str(ROOT / "workflow/profiles/slurm")] if slurm else ["--cores", "all"]
    command = [sys.executable, "-m", "snakemake", "--quiet", "rules", "--logger", "qpwm"]
    os.execv(sys.executable, [*command, "-s", str(ROOT / "Snakefile"), *where, *arguments])


def usage() -> str:
    def named(kind: str) -> str:
        names = sorted(t.removeprefix(kind) for t in TARGETS if t.startswith(kind))
        return fill(", ".join(names), 100, initial_indent=20 * " ", subsequent_indent=20 * " ")

    # A preset's first line is a comment that says what it is for.
    about = {p: (FOLDER / f"presets/{p}.yaml").read_text().partition("\n")[0] for p in PRESETS}
    presets = "\n".join(f"  {name:8}{line.removeprefix('# ')}" for name, line in about.items())
    return _HELP.format(tables=named("table_"), figures=named("figure_"), presets=presets)
