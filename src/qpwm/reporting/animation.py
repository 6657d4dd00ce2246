"""The frames of `qpwm watch`: an episode, with the belief at each step beside it."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

_HEIGHT, _PANEL, _MARGIN = 192, 230, 10


class Moment(NamedTuple):
    picture: np.ndarray
    belief: Mapping[str, float]
    caption: str


def frames(title: str, moments: list[Moment]) -> Iterator[Image.Image]:
    labels = sorted({label for moment in moments for label in moment.belief})
    font = ImageFont.load_default(12)
    for picture, belief, caption in moments:
        rows, columns, _ = picture.shape
        if rows > _HEIGHT:
            scene = Image.fromarray(picture).resize((columns * _HEIGHT // rows, _HEIGHT))
        else:  # whole pixels, so that they stay sharp
            zoom = max(1, min(_HEIGHT // rows, 2 * _HEIGHT // columns))
            scene = Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1))
        image = Image.new("RGB", (scene.width + _PANEL + 3 * _MARGIN, _HEIGHT + 50), "white")
        image.paste(scene, (_MARGIN, 26 + (_HEIGHT - scene.height) // 2))
        draw, left = ImageDraw.Draw(image), scene.width + 2 * _MARGIN
        draw.text((_MARGIN, 6), title, "black", font)
        draw.text((_MARGIN, _HEIGHT + 31), caption, "black", font)
        draw.text((left, 26), "exact belief, given the history", "#555555", font)
        for i, label in enumerate(labels):
            top, chance = 48 + i * 28, belief.get(label, 0)
            draw.rectangle((left, top, left + _PANEL, top + 22), "#EEEEEE")
            if chance > 0.005:
                draw.rectangle((left, top, left + round(chance * _PANEL), top + 22), "#56B4E9")
            draw.text((left + 5, top + 4), label, "black", font)
            draw.text((left + _PANEL - 30, top + 4), f"{chance:.2f}", "black", font)
        yield image
