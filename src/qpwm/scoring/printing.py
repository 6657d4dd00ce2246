"""A score in print: its table beside the baselines, and its verdicts in words."""

from math import isnan
from textwrap import fill
from typing import TYPE_CHECKING

from qpwm.scoring.memory import Memory, stakes_of

if TYPE_CHECKING:
    from qpwm.scoring.score import Score

_SOME, _MOST = 0.1, 0.8  # of a memory score, an alignment or a probe
_CLEARLY = 0.05  # by which a probe must pass a baseline's


def printed(score: "Score", memory: Memory) -> str:
    """Lay out a score. Memory comes first; geometry and content follow if there are beliefs."""
    histories, (count, size) = score.histories, score.latents.shape
    lines = [_memory_headline(memory)]
    if histories.has_beliefs:
        lines.append(
            f"IQD {score.iqd:.3f} [{score.low:.3f}, {score.high:.3f}], at scale {score.scale:.3g}"
        )
    lines += [f"{count:,} histories; {histories.origin}; latent size {size}.", ""]
    sentences = [f"Memory: {memory.why_none or _memory_verdict(memory)}"]
    if not memory.why_none:
        sentences.append(f"Ceiling: {_ceiling(score, memory)}")
    if histories.has_beliefs:
        sentences += [f"Geometry: {_geometry(score)}", f"Content: {_content(score)}"]
    sentences += _notes(score, memory)
    wrapped = [fill(sentence, 100, subsequent_indent="  ") for sentence in sentences]
    return "\n".join([*lines, *_table(score, memory), *wrapped])


def _memory_headline(memory: Memory) -> str:
    if memory.why_none:
        return "Memory: no score"
    low, high = memory.interval
    return (
        f"Memory {memory.share:z.2f} [{low:z.2f}, {high:z.2f}], "
        f"of {memory.at_stake:.2g} return at stake in a decision"
    )


def _table(score: "Score", memory: Memory) -> list[str]:
    """Give the lines of the table, with only those columns that have numbers."""
    scores = {"this latent": score, **score.baselines}
    columns: dict[str, dict[str, float]] = {}
    if not memory.why_none:
        stakes = stakes_of(score.histories, len(score.latents))
        # In the same unit as this latent's, whose ceiling may have been raised.
        columns["memory"] = {
            "this latent": memory.share,
            "last-observation": 0,
            "untrained": stakes.gain(scores["untrained"].latents) / memory.at_stake,
        }
        if stakes.exact:
            columns["memory"]["belief"] = 1
        else:
            columns["memory"]["whole history"] = stakes.whole_history[1] / memory.at_stake
    if score.histories.has_beliefs:
        columns["IQD"] = {name: row.iqd for name, row in scores.items()} | {"chance": score.chance}
        columns["alignment"] = {name: row.alignment for name, row in scores.items()} | {"chance": 0}
        columns["probe"] = {name: row.probe for name, row in scores.items()} | {"chance": 0}
    if not columns:
        return []
    lines = [" " * 16 + "".join(f"  {title:>5}" for title in columns)]
    for name in dict.fromkeys(name for column in columns.values() for name in column):
        cells = (
            f"{column[name]:z.{3 if title == 'IQD' else 2}f}" if name in column else ""
            for title, column in columns.items()
        )
        widths = (2 + max(5, len(title)) for title in columns)
        lines.append((f"{name:16}" + "".join(map(str.rjust, cells, widths))).rstrip())
    return [*lines, ""]


def _memory_verdict(memory: Memory) -> str:
    low, high = memory.interval
    if low < _SOME and high >= _MOST:
        return "these decisions are too few or too noisy to tell. Collect more."
    if memory.share >= _MOST:
        return "a choice read from the latent earns most of what remembering is worth."
    if memory.share < _SOME or low <= _SOME / 2:
        return "the latent adds little or nothing to the last observation and the clock."
    return "a choice read from the latent earns part of what remembering is worth."


def _ceiling(score: "Score", memory: Memory) -> str:
    """Say what a memory score of 1 stands for, and on how many decisions."""
    stakes = stakes_of(score.histories, len(score.latents))
    judged = f"It was judged at {stakes.n_decisions:,} decisions of {stakes.n_episodes:,} episodes."
    if stakes.exact:
        return f"{memory.ceiling}. {judged}"
    reads = f"'Whole history' reads {stakes.whole_history[0]}, the best of a few plain summaries."
    return f"{memory.ceiling}. {reads} {judged}"


def _notes(score: "Score", memory: Memory) -> list[str]:
    """Give what else a reader should know of these histories and numbers."""
    histories, notes = score.histories, []
    if histories.by_policy and not memory.why_none:
        notes.append(
            "The score assumes that your policy saw only the history, and no hidden state."
        )
    if not histories.has_beliefs:
        notes.append(f"There is no IQD or probe. {histories.why_no_beliefs}")
    elif not histories.has_responses:
        notes.append(
            "This export is of version 1. It records no check of its tests, and no responses: "
            "the probe predicts points that lie as far apart as they do."
        )
    if histories.reliability is not None:
        notes.append(
            f"A second estimate of the test distances has r = {histories.reliability:.2f}."
        )
    return notes + [f"Warning: {warning}" for warning in score.warnings]


def _geometry(score: "Score") -> str:
    """Say in words how well the latent's distances match the test distances."""
    if not score.scale:
        return "the latent has collapsed: histories that the tests separate share one point."
    if isnan(score.alignment):
        return "these histories cannot show it."
    if score.alignment >= _MOST:
        return "the latent's distances match the tests' closely."
    if score.alignment < _SOME:
        return "the latent's distances match the tests' little or no better than noise does."
    if score.high >= score.chance:
        return "the interval reaches the chance level, so noise could have scored this."
    return "the latent's distances match the tests' in part."


def _content(score: "Score") -> str:
    """Say in words how much of the responses the probe reads from the latent."""
    if score.probe < _SOME:
        return "a linear map reads little or nothing of the responses from the latent."
    share = "most" if score.probe >= _MOST else "part"
    words = f"a linear map reads {share} of the responses from the latent"
    rivals = {"last-observation": "the last observation alone", "untrained": "an untrained network"}
    for name, rival in rivals.items():
        if score.probe < score.baselines[name].probe + _CLEARLY:
            return f"{words}, but about as much or more from {rival}."
    if score.alignment < _SOME:
        return f"{words}. So the model knows this much, though its distances do not show it."
    return f"{words}."
