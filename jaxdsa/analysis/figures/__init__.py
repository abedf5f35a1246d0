"""Figures for a paper. They never touch pyplot, so the user's backend and open figures are left alone."""

from jaxdsa.analysis.curves import Curves
from jaxdsa.analysis.figures.canvas import Picture, style
from jaxdsa.analysis.figures.channels import channel_picture
from jaxdsa.analysis.figures.episode import episode_picture
from jaxdsa.analysis.figures.learning import learning_curves
from jaxdsa.analysis.figures.seeds import seed_dots, variant_dots
from jaxdsa.analysis.figures.sweeps import sweep_pictures
from jaxdsa.analysis.figures.view import MAX_LINES, MAX_METHODS, leading_view
from jaxdsa.analysis.study import Study
from jaxdsa.store import Results


def draw_all(study: Study, results: Results, curves: Curves) -> list[Picture]:
    """Every figure that the study has the data for."""
    with style():
        view = leading_view(study, MAX_LINES)
        if not view.panels:
            return []
        pictures = [
            variant_dots(study),
            learning_curves(study, view, curves, "eval"),
            learning_curves(study, view, curves, "train"),
            seed_dots(study, leading_view(study, MAX_METHODS)),
            *sweep_pictures(study),
            channel_picture(view, results.episodes),
            channel_picture(view, results.episodes, start=True),
            episode_picture(view, results.episodes),
        ]
    return [picture for picture in pictures if picture is not None]
