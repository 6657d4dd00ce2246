"""Complete the definitions of conditions, which may inherit by `like` and ask for a sweep."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, fields
from typing import Any

from qpwm.study.config.settings import Condition
from qpwm.study.config.validation import refuse, unknown_names

Definitions = Mapping[str, dict[str, Any]]  # the keys that each condition states, by its name

_DEFAULTS = {f.name: f.default for f in fields(Condition) if f.default is not MISSING}


def completed(
    name: str, definitions: Definitions, unswept: Mapping[str, Any], heirs: tuple[str, ...] = ()
) -> dict[str, Any]:
    """Return a condition's definition, with all that it inherits from the one it is `like`.

    The coefficient `selected` becomes the one to use without a sweep: that in `unswept`, or 1.
    `heirs` are the conditions that led here, by which a circle is noticed.
    """
    stated = definitions[name]
    if stated.get("coefficient") == "selected":
        stated = stated | {"coefficient": unswept.get(name, 1), "selected_as": name}
    elif "coefficient" in stated:
        stated = stated | {"selected_as": None}
    if (like := stated.get("like")) is None:
        return stated
    refuse(unknown_names(f"definitions.{name}.like", [str(like)], definitions))
    if like in (*heirs, name):
        refuse([f"definitions.{name}.like leads back to '{like}'. Define one of them in full."])
    return completed(like, definitions, unswept, (*heirs, name)) | stated


def name_clashes(
    users: Definitions, merged: Definitions, unswept: Mapping[str, Any]
) -> Iterator[str]:
    """Yield a problem for each whole definition of the user's that a built-in one would alter.

    Keys under a built-in name change that condition, and leave the rest of it. But a user whose
    keys define a condition by themselves may not know that the name is taken.
    """
    for name, stated in users.items():
        alone = completed(name, {**merged, name: stated}, unswept)
        if not {"objective", "coefficient"} <= alone.keys():
            continue
        meant, combined = _parts(alone), _parts(completed(name, merged, unswept))
        if altered := " and ".join(part for part in meant if meant[part] != combined[part]):
            yield (
                f"definitions.{name} defines a whole condition under a built-in one's name, and "
                f"would take its {altered} from that. Give yours another name, or state its "
                f"{altered} too."
            )


def _parts(definition: dict[str, Any]) -> dict[str, Any]:
    """Return what decides the model that a completed definition trains, defaults included."""
    parts = _DEFAULTS | definition
    parts["coefficient"] = parts["coefficient"], parts.pop("selected_as")
    del parts["like"]
    return parts
