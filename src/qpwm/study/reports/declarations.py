"""What a table's module declares: its title, how to read it, and what it is made from.

The Snakefile imports this, so it stays light.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from qpwm.envs import ENVS, LADDER
from qpwm.study.config.settings import Comparison, Settings, as_json
from qpwm.study.config.suite import SUITE
from qpwm.study.workflow.layout import Run, terminal_runs

# What a report is made from, and so what its function is called with:
#   measurements  the files of runs, audits and selections      table(results)
#   data          each domain's data folder                     table(folders, preset)
#   benchmarks    the cost of every job of the kinds above      table(jobs, preset)
#   tables        the published figures, and our tables above   table(published, tables, preset)
Source = Literal["measurements", "data", "benchmarks", "tables"]
Domains = Callable[[Settings], list[str]]


class Needs(NamedTuple):
    """The inputs of a table or figure under given settings."""

    runs: Sequence[Run] = ()  # evaluated runs
    run_files: Sequence[str] = ("episodes", "diagnostics")  # what is read of each of them
    references: Sequence[tuple[str, int]] = ()  # the reference policies, by domain and seed
    audit: str = ""  # the module whose audit is read
    audited: Sequence[str] = ()  # the domains on which it is read
    selections: Sequence[str] = ()  # the methods whose coefficient sweeps are read
    stores: Sequence[tuple[str, str]] = ()  # data stores, by domain and name
    agents: Sequence[str] = ()  # the files of RecurrentPPO's learning curves
    tables: Sequence[str] = ()  # for the source `tables`, which ones are read; by default all

    def files(self) -> list[str]:
        """List the files of all but `tables`, as paths within the results folder."""
        return [
            *(f"{run.folder}/{name}.parquet" for run in self.runs for name in self.run_files),
            *(f"yardsticks/{domain}/{seed}/yardsticks.parquet" for domain, seed in self.references),
            *(f"audits/{self.audit}/{domain}.parquet" for domain in self.audited),
            *(f"selection/{method}.parquet" for method in self.selections),
            *(f"data/{domain}/{store}.zarr" for domain, store in self.stores),
            *self.agents,
        ]


class Report(NamedTuple):
    """A module's `TABLE` or `FIGURE`."""

    title: str
    guide: str  # one sentence on how to read it
    needs: Callable[[Settings], Needs] = lambda settings: Needs()
    source: Source = "measurements"
    extra: bool = False  # it is outside `all`, unless `extras` or `include` adds it
    varying: Sequence[str] = ()  # the settings in which its runs may differ
    # The registry fills in the rest.
    kind: str = ""  # "table" or "figure", which is also the name of its function
    module: str = ""
    section: str = ""


class Audit(NamedTuple):
    """A module's `AUDIT`: one job on each domain, which measures what a table then summarises.

    The job is `measure(data, out, *arguments, runs)`. It gets the domain's data folder, the file
    to save, and the folders of the trained runs, if it asks for any.
    """

    stores: Callable[[str], list[str]] = lambda domain: []  # those it reads, apart from the task
    runs: Callable[[Settings, str], list[Run]] | None = None  # whose models it reads, by domain
    arguments: Callable[[Settings], list[str | int]] = lambda settings: []


def heldout(*stores: str) -> Callable[[str], list[str]]:
    """Name stores of the held-out histories, as an audit's `stores`."""
    return lambda domain: [f"heldout/{store}" for store in stores]


def from_audit(module: str, domains: Domains) -> Callable[[Settings], Needs]:
    """Give the `needs` of a report that reads one audit, on some domains, and nothing else."""
    return lambda settings: Needs(audit=module, audited=domains(settings))


def from_data(domains: Domains, stores: Callable[[str], list[str]]) -> Callable[[Settings], Needs]:
    """Give the `needs` of a report that reads each domain's task and some of its other stores."""
    return lambda settings: Needs(
        stores=[(name, store) for name in domains(settings) for store in ("task", *stores(name))]
    )


def compared(settings: Settings, comparison: Settings | Comparison | None = None) -> Needs:
    """Ask for every condition's runs on every domain of a comparison, by default the main one."""
    comparison = comparison or settings
    return Needs(terminal_runs(settings, comparison.domains, comparison.conditions))


def with_references(settings: Settings, comparison: Settings | Comparison | None = None) -> Needs:
    """Ask for the runs of a comparison, and for the reference policies on its domains."""
    domains = (comparison or settings).domains
    references = [(domain, seed) for domain in domains for seed in settings.seeds]
    return compared(settings, comparison)._replace(references=references)


def domains_among(*named: str, added: bool = True) -> Domains:
    """Choose the domains that an audit runs on.

    It takes the named ones that the study includes and, with `added`, any task that was added to
    the paper's, such as a custom one. If that leaves none, it takes all the named ones.
    """

    def domains(settings: Settings) -> list[str]:
        """List the chosen domains under these settings."""
        chosen = [name for name in named if name in settings.domains]
        if added:
            chosen += [name for name in settings.domains if is_added(name)]
        return chosen or list(named)

    return domains


def built_in_domains(settings: Settings) -> list[str]:
    """Choose the study's built-in domains, or the paper's six if it has none."""
    return [domain for domain in settings.domains if domain in ENVS] or list(SUITE)


def is_added(domain: str) -> bool:
    """Say whether a domain is neither one of the paper's nor a rung of the coverage ladder."""
    return domain not in (*SUITE, *LADDER)


def memory_arguments(settings: Settings) -> list[str | int]:
    """Give the `arguments` of the memory audit's job, which two audits run."""
    memory = settings.memory
    return [memory.depth, memory.episodes, as_json(settings.planner), settings.evaluation.episodes]
