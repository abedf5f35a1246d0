from pathlib import Path

import pytest

from jaxdsa.errors import ConfigError
from jaxdsa.experiments import catalogue

SETTINGS_PAGE = Path(__file__).parents[2] / "docs" / "settings.md"


def test_the_settings_page_is_current():
    current = SETTINGS_PAGE.read_text(encoding="utf-8") == catalogue.reference()
    assert current, "run: jaxdsa list --markdown > docs/settings.md"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (None, "quickstart"),
        ("methods", "qdn"),
        ("policies", "jaxdsa run method=adhoc"),
        ("DSA", "env.p_on"),
        ("vdn", "method.lr"),
        ("quickstart", "n_seeds:"),
    ],
)
def test_list_shows(name, expected, capsys):
    catalogue.show(name, as_markdown=False)
    assert expected in capsys.readouterr().out


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean 'mappo'"):
        catalogue.show("mapo", as_markdown=False)
