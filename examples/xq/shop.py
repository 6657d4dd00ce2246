"""A shop's takings, explained soundly and in two faulty ways.

Sun brings customers, and makes the owner likelier to open the terrace, which brings more.
"""

from dataclasses import replace

import numpy as np

from qpwm.xq import Intervention, Model


def sampler(inputs, do, n, rng):
    """Simulate `n` days at the shop, with any variables in `do` set from outside."""
    # Draw the same numbers whatever is set, so that runs can be compared draw for draw.
    for_sun, for_terrace, luck = rng.random(n), rng.random(n), rng.lognormal(0, 0.2, n)
    sun = np.broadcast_to(do.get("sun", for_sun < 0.5), n)
    terrace = np.broadcast_to(do.get("terrace", for_terrace < 0.2 + 0.6 * sun), n)
    customers = inputs["footfall"] * inputs["price"] ** -1.5 * (1 + sun + 0.5 * terrace) * luck
    takings = customers * inputs["price"]
    return {"sun": sun, "terrace": terrace, "customers": customers, "takings": takings}


def takings(samples):
    """Return the mean takings of a day, which is what the model predicts."""
    return samples["takings"].mean()


sound = Model(
    sampler=sampler,
    inputs={"footfall": 200, "price": 4},
    summary=takings,
    tolerance=5,
    bands={"footfall": (0.9, 1.1), "price": (-1, 0)},
    invariants={
        "takings add up": lambda s, x: np.isclose(s["takings"], s["customers"] * x["price"])
    },
    interventions=[
        Intervention({"terrace": 1}),
        Intervention({"terrace": 0}),
        Intervention({"sun": 1}),
        Intervention(
            {"price": 5}, {"takings fall": lambda after, before: takings(after) < takings(before)}
        ),
    ],
    parents={
        "terrace": ["sun"],
        "customers": ["footfall", "price", "sun", "terrace"],
        "takings": ["customers", "price"],
    },
)


def fudged(inputs, do, n, rng):
    """Simulate the shop with a free knob: no mechanism says how far `mood` should move it."""
    return sampler(inputs | {"footfall": inputs["footfall"] * inputs["mood"] ** 0.5}, do, n, rng)


def confused(inputs, do, n, rng):
    """Answers "what if I open the terrace?" with the days on which it happened to be open."""
    days = sampler(inputs, {}, 10 * n if do else n, rng)
    kept = np.all([days[name] == value for name, value in do.items()], axis=0)
    return {name: values[kept][:n] for name, values in days.items()} if do else days


free_knob = replace(sound, sampler=fudged, inputs={**sound.inputs, "mood": 1})
observer = replace(sound, sampler=confused)
