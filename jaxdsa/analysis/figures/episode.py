"""One evaluation episode on a grid: an animation, and a still of the agents' paths for a paper."""

import dataclasses
import io
import math
from collections.abc import Mapping

import numpy as np
from matplotlib import font_manager
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from PIL import Image, ImageDraw, ImageFont

from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.figures.view import View, spread

Episode = Mapping[str, np.ndarray]

MAX_PANELS = 12
# Bottom layer first. An episode holds rectangles (row, column, height, width) for each step.
_COLOURS = {
    "floor": "#e2e2e2",
    "goal": "#b5e3d2",
    "walls": "#444444",
    "open_doors": "#ffffff",
    "shut_doors": "#b08850",
    "switches": "#009E73",
    "treasures": "#F0C442",
    "box": "#882255",
    "beast": "#882255",
}
_AGENTS = canvas.BLUE, canvas.VERMILION
_SIDE, _MARGIN, _TITLE, _COLUMNS = 210, 12, 40, 4  # pixels, but for the last
_FRAME_MS, _LAST_FRAME_MS = 150, 1_500


def episode_picture(view: View, episodes: Mapping[str, Episode]) -> canvas.Picture | None:
    recorded = [s for _, lines in view.panels for s in lines.values() if "floor" in episodes.get(s.id, ())]
    if not recorded:
        return None
    settings, left_out = spread(recorded, MAX_PANELS, "settings")
    titles = [view.title(setting) for setting in settings]
    played = [_until_over(episodes[setting.id]) for setting in settings]

    figure, axes = canvas.panels(titles, 1.9, min(_COLUMNS, len(titles)))
    for ax, episode in zip(axes, played, strict=True):
        edge = _size(episode) - 0.5
        ax.imshow(
            _board(episode, 0, 8 * _size(episode)), extent=(-0.5, edge, edge, -0.5), interpolation="none"
        )
        for agent, colour in enumerate(_AGENTS):
            row, column = episode["agents"][:, agent, :2].T + 0.24 * agent - 0.12
            ax.plot(column, row, color=colour, marker="o", markevery=[-1])
        ax.set_axis_off()
    things = [
        (name.replace("_", " "), Patch(color=colour))
        for name, colour in _COLOURS.items()
        if name in played[0]
    ]
    agents = [
        (f"agent {number}", Line2D([], [], color=colour, marker="o")) for number, colour in enumerate(_AGENTS)
    ]
    canvas.legend(figure, agents + [thing for thing in things if thing[0] not in ("floor", "open doors")])
    caption = [
        "One evaluation episode of each setting's first seed, up to 300 steps. Agent 0 is blue and agent 1 "
        "orange. Switches and goals are green, shut doors brown, treasures yellow, a box or beast purple.",
        *view.notes,
        *left_out,
    ]
    still = canvas.save(figure, "episode", "One episode", caption)
    return dataclasses.replace(still, gif=animation(titles, played))


def _until_over(episode: Episode) -> Episode:
    over = episode["over"]
    return {name: steps[: over.argmax() + 1 if over.any() else None] for name, steps in episode.items()}


def _size(episode: Episode) -> int:
    return int(episode["floor"][0, 0, 2])


def _board(episode: Episode, step: int, side: int) -> Image.Image:
    image, cell = Image.new("RGB", (side, side)), side / _size(episode)
    for name, colour in _COLOURS.items():
        for row, column, height, width in episode[name][step].astype(int) if name in episode else ():
            image.paste(colour, tuple(round(cell * x) for x in (column, row, column + width, row + height)))  # type: ignore[arg-type]
    return image


def animation(titles: list[str], episodes: list[Episode]) -> bytes:
    """A GIF. Pillow draws it, since hundreds of frames would take Matplotlib a minute."""
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 12)
    columns, width, height = min(_COLUMNS, len(titles)), _SIDE + _MARGIN, _SIDE + _TITLE
    frames = []
    for time in range(max(len(episode["over"]) for episode in episodes)):
        frame = Image.new("RGB", (columns * width, math.ceil(len(titles) / columns) * height), "white")
        draw = ImageDraw.Draw(frame)
        for index, (title, episode) in enumerate(zip(titles, episodes, strict=True)):
            step, cell = min(time, len(episode["over"]) - 1), _SIDE / _size(episode)
            left, top = index % columns * width + _MARGIN // 2, index // columns * height + _TITLE
            text = f"{canvas.wrap(title, 32, lines=1)}\nstep {step}, return {episode['score'][step]:g}"
            draw.text((left, top - _TITLE + 5), text, "black", font)
            frame.paste(_board(episode, step, _SIDE), (left, top))
            for agent, (row, column) in enumerate(episode["agents"][step, :, :2] + 0.5):
                radius = cell * (0.48, 0.3)[agent]  # so that both show in one cell
                draw.circle((left + cell * column, top + cell * row), radius, _AGENTS[agent])
        frames.append(frame.quantize(64, Image.Quantize.FASTOCTREE))
    durations, gif = [_FRAME_MS] * (len(frames) - 1) + [_LAST_FRAME_MS], io.BytesIO()
    frames[0].save(gif, "GIF", save_all=True, append_images=frames[1:], duration=durations, loop=0)
    return gif.getvalue()
