import io

import jax
import numpy as np
from PIL import Image, ImageColor

import jaxdsa
from jaxdsa.analysis.figures import canvas
from jaxdsa.experiments.policies import rescore


class PushRight(jaxdsa.Method):
    def act(self, chance, env, params, memory, view, clock):
        return jaxdsa.Decision(None, jax.numpy.full(2, 1 + (view.age == 0)))


def test_a_saved_policy_is_animated_until_its_episode_ends(tmp_path):
    arguments = "env=push_box", "env.size=5", f"method={__name__}:PushRight", "steps=120", "n_seeds=1"
    jaxdsa.run(*arguments, out=tmp_path / "a", quiet=True)
    rescore.evaluate(tmp_path / "a", [], tmp_path / "b", [__name__], quiet=True)
    assert "data:image/gif" in (tmp_path / "b" / "report.html").read_text("utf-8")

    gif, places = Image.open(io.BytesIO((tmp_path / "b/figures/push_box-episode.gif").read_bytes())), []
    for frame in range(gif.n_frames):
        gif.seek(frame)
        pixels = np.asarray(gif.convert("RGB"), int)[40:, 6:]
        second_agent = np.abs(pixels - ImageColor.getrgb(canvas.VERMILION)).max(axis=-1) < 20
        places.append((np.argwhere(second_agent).mean(axis=0) // 42).tolist())
    assert places == [[1, 1], [2, 1], [2, 2], [2, 3]]
