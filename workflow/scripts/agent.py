from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpwm.cli import script
from qpwm.errors import QpwmError
from qpwm.study.config.settings import AgentMethod, AgentTask
from qpwm.study.recurrent.training import NETWORK, best_candidate, train
from qpwm.study.storage.frames import load_frames, save_frame
from qpwm.study.storage.headers import with_digest


def main(
    out: Path,
    task: AgentTask,
    method: AgentMethod,
    steps: int,
    seed: int,
    tuning: Annotated[list[Path] | None, Argument(help="Curves to choose a candidate on.")] = None,
    candidate: Annotated[
        tuple[float, float] | None, Option(help="The learning rate and the entropy bonus.")
    ] = None,
) -> None:
    """Train one RecurrentPPO for so many STEPS of the simulator, and save its learning curve."""
    if tuning:
        candidate = best_candidate(load_frames(tuning)[0])
    if not candidate:
        raise QpwmError("Give --candidate, or the tuning runs to choose one on.")
    curve = train(task, method, steps, seed, *candidate)
    run = {"domain": task, "name": method, "seed": seed, "steps": steps, "candidate": candidate}
    save_frame(out, curve, with_digest(out, run | {"ppo": NETWORK}))
    print(f"return {curve['return'].iloc[-1]:.2f} after {curve['seconds'].iloc[-1]:.0f} s")


if __name__ == "__main__":
    script(main)
