"""The key to the methods: what each is called, what it does, and how figures draw it."""

from typing import NamedTuple


class Method(NamedTuple):
    """One line of the key."""

    name: str  # in prose
    about: str
    colour: str  # from Okabe and Ito's palette, which is safe for colour-blind readers
    marker: str


METHOD_KEY = {
    "base": Method("base", "A plain world model.", "#444444", "o"),
    "qp": Method("QP", "The paper's quotient-preserving loss (QP).", "#D55E00", "*"),
    "qp-stress": Method("qp-stress", "Our version of QP, which has no scale.", "#0072B2", "h"),
    "tr": Method(
        "TR",
        "Test-response regression (TR): a head predicts the tests' responses. It gets QP's "
        "information and asks for no geometry, though a large coefficient can bring some.",
        "#56B4E9",
        "s",
    ),
    "md": Method(
        "MD",
        "Metric decoding (MD): a head predicts test distances. Like TR, it gets QP's information "
        "and asks for no geometry.",
        "#009E73",
        "^",
    ),
    "bds": Method(
        "BD-S",
        "Structured belief distillation (BD-S): a head predicts the belief. It gets more "
        "information than QP, and asks for no geometry.",
        "#CC79A7",
        "D",
    ),
    "rnc": Method(
        "RNC",
        "A response-neighbourhood contrastive loss (RNC), which pulls together histories that the "
        "tests call close.",
        "#E69F00",
        "v",
    ),
    "tr-shuffled": Method(
        "tr-shuffled",
        "TR with the responses of other histories: the same head, and no information.",
        "#882255",
        "+",
    ),
    "stress-shuffled": Method(
        "stress-shuffled",
        "qp-stress with its distances given to the wrong pairs: the same pressure, and no "
        "information.",
        "#999933",
        "x",
    ),
}
FOCUS = "qp"  # the paper's contrasts set this condition against each of the others
QP_OBJECTIVES = "qp", "qp-stress", "qp-anchored", "qp-shuffled", "qp-unclipped", "qp-l1"
