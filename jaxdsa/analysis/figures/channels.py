"""Who transmitted where: channels by time, for one evaluation episode."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.textpath import TextPath
from matplotlib.ticker import MaxNLocator

from jaxdsa.analysis.figures import canvas
from jaxdsa.analysis.figures.view import View, spread

MAX_PANELS = 16
_PANELS_ACROSS_TASKS = 10  # further tasks are drawn only while they fit in this many panels
SLOTS = 24
_FREE, _BUSY, _ALONE, _ON_PU = "white", "0.8", canvas.BLUE, "black"
_CELL, _SMALLEST_NUMBERED_CELL, _TALLEST = 9, 7, 240  # points


def occupancy(actions: np.ndarray, n_channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Per slot and channel: how many users transmit, and the first of them. An idle user is on none."""
    on_channel = actions[:, :, None] == np.arange(n_channels)
    return on_channel.sum(axis=1), on_channel.argmax(axis=1)


def channel_picture(
    view: View, episodes: Mapping[str, Mapping[str, np.ndarray]], start: bool = False
) -> canvas.Picture | None:
    """The episode's last slots, or the `start` of it for the methods that settle within each episode."""
    tasks = []
    for _, lines in view.panels:
        recorded = [s for s in lines.values() if {"actions", "busy"} <= set(episodes.get(s.id, ()))]
        if recorded := [s for s in recorded if s.info["settles"] or not start]:
            tasks.append(recorded)
    if not tasks:
        return None
    tasks, notes = spread(tasks, max(1, _PANELS_ACROSS_TASKS // max(map(len, tasks))), "tasks drawn above")
    side_by_side = len(tasks) == 2 and len(tasks[0]) == len(tasks[1])  # then each task has a column
    groups = zip(*tasks, strict=True) if side_by_side else tasks
    settings, left_out = spread([setting for group in groups for setting in group], MAX_PANELS, "methods")
    titles = [view.title(setting) for setting in settings]
    columns = 1 if start else min(2, len(settings))
    n_channels = [episodes[setting.id]["busy"].shape[1] for setting in settings]
    rows = range(0, len(settings), columns)
    heights = [min(_CELL * max(n_channels[row : row + columns]), _TALLEST) for row in rows]  # in points
    figure, axes = canvas.panels(titles, float(np.mean(heights)) / 72 + 0.5, columns, height_ratios=heights)
    for index, (ax, setting) in enumerate(zip(axes, settings, strict=True)):
        cell = min(_CELL, heights[index // columns] / n_channels[index])
        n_slots = SLOTS * 2 // columns
        episode = {name: steps[: n_slots if start else None] for name, steps in episodes[setting.id].items()}
        _draw_episode(ax, episode, n_slots, cell)
    canvas.label_axes(axes, "slot", "channel", columns)
    canvas.legend(
        figure,
        [
            ("alone: success", Patch(color=_ALONE)),
            ("users collide", Line2D([], [], linestyle="", marker="o", ms=6, color=canvas.VERMILION)),
            ("PU active", Patch(color=_BUSY)),
            ("users hit the PU", Line2D([], [], linestyle="", marker="o", ms=4, color=_ON_PU)),
        ],
    )
    caption = [
        f"The {'first' if start else 'last'} slots of one evaluation episode of each setting's first seed. "
        "A number is the user who had the channel alone, and a dot grows with the share of all users who "
        "sent there in vain.",
        *["With capture, blue is a packet that arrived, and an orange dot a channel on which none did."]
        * any("acked" in episodes[setting.id] for setting in settings),
        "Blue rows are users sharing the spectrum; a track of large dots with no blue is herding.",
        *view.notes,
        *notes,
        *left_out,
    ]
    names = ("settling", "How the radios settle") if start else ("channels", "Who transmitted where")
    return canvas.save(figure, *names, caption)


def _draw_episode(ax: Axes, episode: Mapping[str, np.ndarray], n_slots: int, cell: float) -> None:
    """`cell` is about a cell's side, in points."""
    if "acked" in episode and len(episode["acked"]) > 1:  # a slot's ACKs are known one slot later
        episode = {name: steps[1:] if name == "acked" else steps[:-1] for name, steps in episode.items()}
    actions, busy = episode["actions"][-n_slots:], episode["busy"][-n_slots:].astype(bool)
    if "active" in episode:
        actions = np.where(episode["active"][-n_slots:], actions, -1)
    slots = np.arange(len(episode["busy"]))[-n_slots:]
    n_channels = busy.shape[1]
    count, user = occupancy(actions, n_channels)
    alone = (count == 1) & ~busy
    if "acked" in episode:
        successes, user = occupancy(np.where(episode["acked"][-n_slots:], actions, -1), n_channels)
        alone = successes > 0
    ax.pcolormesh(
        np.append(slots, slots[-1] + 1) - 0.5,
        np.arange(n_channels + 1) - 0.5,
        (busy + 2 * alone).T,
        cmap=ListedColormap([_FREE, _BUSY, _ALONE]),
        vmin=0,
        vmax=2,
        edgecolors="0.95",
        linewidth=0.04 * cell,
    )
    for lost, colour in [((count > 0) & ~busy & ~alone, canvas.VERMILION), ((count > 0) & busy, _ON_PU)]:
        t, channel = np.nonzero(lost)
        area = cell**2 * np.maximum(count[lost] / actions.shape[1], 0.1)  # smaller ones would vanish
        ax.scatter(slots[t], channel, area, color=colour, linewidths=0)
    if cell >= _SMALLEST_NUMBERED_CELL:
        # One marker for each user is many times faster than one text for each cell.
        for number in np.unique(user[alone]):
            t, channel = np.nonzero(alone & (user == number))
            marker, extent = _numeral(number, height=0.62 * cell)
            ax.scatter(slots[t], channel, extent**2, marker=marker, color="white", linewidths=0)
    ax.set(xlim=(slots[0] - 0.5, slots[-1] + 0.5), ylim=(n_channels - 0.5, -0.5))
    ax.xaxis.set_major_locator(MaxNLocator(5, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    ax.spines[:].set(visible=True, color="0.6")


def _numeral(number: int, height: float) -> tuple[Path, float]:
    """A number as a centred marker, and the marker size at which it is at most `height` points high."""
    path = TextPath((0, 0), str(number), size=1)
    vertices, drawn = np.array(path.vertices), np.asarray(path.codes) != Path.CLOSEPOLY
    vertices[drawn] -= (vertices[drawn].min(axis=0) + vertices[drawn].max(axis=0)) / 2
    vertices[~drawn] = 0  # they draw nothing, but would count when the marker is scaled
    return Path(vertices, path.codes), height * (1 if number < 10 else 1.35)
