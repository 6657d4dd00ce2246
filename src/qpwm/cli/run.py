"""`qpwm run`, which is also `./reproduce`: Snakemake with our Snakefile, display and help."""

import os
import re
import sys
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from textwrap import fill

import yaml

from qpwm.errors import QpwmError
from qpwm.parsing import read_argument, read_yaml
from qpwm.storage.files import write_text
from qpwm.study.config.loading import FOLDER, PRESETS, ROOT
from qpwm.study.workflow.targets import TARGETS

_HELP = """\
Usage: qpwm run [TARGET ...] [--config KEY=VALUE ...] [OPTIONS]
In a checkout, ./reproduce installs what is missing and then does the same.

Targets:
  quickstart        The main methods on one task, untuned, in minutes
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
    """Replace this process with Snakemake on our workflow, or print the help if that is asked."""
    if {"-h", "--help"} & set(arguments):
        return print(usage())
    if not find_spec("snakemake"):
        raise ModuleNotFoundError(name="snakemake")
    where = ["--profile", str(ROOT / "workflow/profiles/slurm")] if slurm else ["--cores", "all"]
    ours = ["--quiet", "rules", "--logger", "qpwm", "-s", str(ROOT / "Snakefile"), *where]
    settings, others = split_settings(arguments)
    os.execv(sys.executable, [sys.executable, "-m", "snakemake", *settings, *ours, *others])


def split_settings(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Split the arguments into the options that give settings, and all others.

    The settings are rewritten so that Snakemake can read them, and gathered under one --config
    and one --configfile: of an option that is given twice, it would keep only the last.
    """
    files: list[str] = []
    pairs: list[str] = []
    others: list[str] = []
    lists = {"--configfile": files, "--configfiles": files, "--config": pairs, "-C": pairs}
    current = others
    for word in arguments:
        option, _, value = word.partition("=")
        if word in lists:
            current = lists[word]
        elif option in lists:  # as in --configfile=mine.yaml
            lists[option].append(value)
            current = others
        else:
            current = others if word.startswith("-") else current
            current.append(word)
    if "--configfile" in arguments and not files:
        raise QpwmError("--configfile names no file. Give one after it.")
    settings = ["--configfile", *map(_quoted_copy, files)] if files else []
    return settings + (["--config", *map(_undotted, pairs)] if pairs else []), others


def _quoted_copy(file: str) -> str:
    """Copy a config file as UTF-8 with every value quoted, and return the copy's path.

    Snakemake reads it before our Snakefile can, and would crash on 2026-13-05 or on UTF-16.
    """
    text = yaml.safe_dump(read_yaml(Path(file)), default_style='"', sort_keys=False)
    copy = Path(".snakemake/configs", f"{sha256(text.encode()).hexdigest()[:16]}.yaml")
    write_text(copy, text)
    return str(copy)


def _undotted(pair: str) -> str:
    """Check a KEY=VALUE pair, and rewrite "a.b=1" as "a=b: 1".

    Snakemake takes no dot in a key, and says what is wrong with a pair in a traceback.
    """
    read_argument(pair)
    return re.sub(r"^([\w-]+)\.([^=]*)=", r"\1=\2: ", pair)


def usage() -> str:
    """Write the help of `qpwm run`, with every target and preset."""

    def listed(kind: str) -> str:
        """List the targets with this prefix, without it, as an indented paragraph."""
        names = sorted(name.removeprefix(kind) for name in TARGETS if name.startswith(kind))
        return fill(", ".join(names), 100, initial_indent=20 * " ", subsequent_indent=20 * " ")

    # A preset's first line is a comment that says what it is for.
    about = {p: (FOLDER / f"presets/{p}.yaml").read_text().partition("\n")[0] for p in PRESETS}
    presets = "\n".join(f"  {name:11}{line.removeprefix('# ')}" for name, line in about.items())
    return _HELP.format(tables=listed("table_"), figures=listed("figure_"), presets=presets)
