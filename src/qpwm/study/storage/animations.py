"""Episodes as GIF files."""

from pathlib import Path

from PIL.Image import Image

from qpwm.storage.files import writing

_STEP, _PAUSE, _WHOLE = 400, 1500, 10_000  # milliseconds; long episodes play faster


def save_gif(path: Path, images: list[Image]) -> None:
    times = [max(20, min(_STEP, _WHOLE // len(images)))] * len(images)
    times[0] = times[-1] = _PAUSE
    with writing(path) as scratch:
        images[0].save(
            scratch, "GIF", save_all=True, append_images=images[1:], duration=times, loop=0
        )
