"""Episodes as GIF files."""

from pathlib import Path

from PIL.Image import Image

from qpwm.storage.files import writing

# In milliseconds. An episode that would take longer than the limit plays faster.
_STEP, _PAUSE, _LIMIT = 400, 1500, 10_000


def save_gif(path: Path, images: list[Image]) -> None:
    """Save an episode's frames as a GIF that loops, with a pause at each end."""
    times = [max(20, min(_STEP, _LIMIT // len(images)))] * len(images)
    times[0] = times[-1] = _PAUSE
    with writing(path) as scratch:
        images[0].save(
            scratch, "GIF", save_all=True, append_images=images[1:], duration=times, loop=0
        )
