"""Plot agents.csv, and say whether StressLoss made RecurrentPPO learn sooner."""

import argparse

import matplotlib.pyplot as plt
import pandas as pd
from scipy.stats import ttest_rel

CHANCE = {"alignment": 0, "probe": 0, "return": -0.5}
LEARNED = 0.8  # a return


def plot(rows):
    figure, panels = plt.subplots(1, 3, figsize=(10, 3.3), layout="constrained")
    for axes, (name, chance) in zip(panels, CHANCE.items(), strict=True):
        axes.axhline(chance, color="grey", ls=":", label="chance")
        for number, (agent, own) in enumerate(rows.groupby("agent")):
            seeds = own.assign(steps=own["steps"] / 1000).pivot(index="steps", columns="seed")[name]
            axes.plot(seeds, color=f"C{number}", alpha=0.25, lw=0.8)
            label = f"{agent} (seeds: {seeds.shape[1]})"
            axes.plot(seeds.mean(axis=1), color=f"C{number}", label=label)
        axes.set(xlabel="thousand environment steps", ylabel=name)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def compare(rows):
    """Each variant of RecurrentPPO against the plain one, paired by seed."""
    runs = ["seed", "agent"]
    learned = rows["steps"].where(rows["return"] >= LEARNED)  # blank if it never did
    measures = {
        "mean return over training": rows.groupby(runs)["return"].mean(),
        f"steps to a return of {LEARNED}": rows.assign(steps=learned).groupby(runs)["steps"].min(),
    }
    for name, values in measures.items():
        table = values.unstack().filter(like="RecurrentPPO")
        print(f"\n{name}\n{table.round(3)}")
        for agent in table.columns[1:] if len(table) > 1 else []:
            low, high = ttest_rel(table[agent], table["RecurrentPPO"]).confidence_interval()
            print(f"{agent}, less plain: {(low + high) / 2:.5g} [{low:.5g}, {high:.5g}]")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="?", default="agents.csv")
    parser.add_argument("--out", default="agents.png")
    args = parser.parse_args()
    plot(rows := pd.read_csv(args.rows)).savefig(args.out, dpi=130)
    compare(rows)
