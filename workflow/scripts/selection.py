from pathlib import Path

from qpwm.cli import script
from qpwm.errors import QpwmError
from qpwm.metrics.selection import FINAL, RETURN, SUCCESS, best_candidate, candidate_scores
from qpwm.storage.files import check_alike
from qpwm.study.storage.frames import load_frames, save_frame
from qpwm.study.storage.headers import with_digest


def main(out: Path, episodes: list[Path]) -> None:
    """Choose a method's coefficient from the EPISODES files of its sweep."""
    played, runs = load_frames(episodes)
    check_alike(episodes, runs, varying=["coefficient"])
    by, *other_rules = {run.get("selected_by", "final") for run in runs}
    snapshots = played["update"].nunique()
    only_validation = set(played["split"]) == {"validation"}
    if not only_validation or other_rules or (snapshots > 1 and by != "area"):
        raise QpwmError("Only validation episodes may choose a coefficient. Give a sweep's runs.")
    keys = ["domain", "condition", "coefficient", "seed"]
    measures = [name for name in (SUCCESS, RETURN) if name in played]
    rows = played.groupby(keys, sort=False, as_index=False)[measures].mean()
    if by == "area":  # the final model's scores, which the paper's rule reads, are kept too
        final = played[played["update"] == played["update"].max()].groupby(keys)[measures].mean()
        rows = rows.join(final.add_prefix(FINAL), on=keys)
    chosen = best_candidate(candidate_scores(rows).mean(axis=1).to_dict())
    shared = {
        key: runs[0][key] for key in ("data_seed", "model", "training", "planner", "episodes")
    }
    rows["selected"] = rows["coefficient"] == chosen
    save_frame(out, rows, with_digest(out, shared | {"coefficient": chosen, "selected_by": by}))
    print(f"{runs[0]['name']}: {chosen:g}")


if __name__ == "__main__":
    script(main)
