"""Users' names and labels, kept as text wherever they go."""

import re

from pylatexenc.latexencode import RULE_REGEX, UnicodeToLatexConversionRule, UnicodeToLatexEncoder

from jaxdsa.text import printable


def _code_point(char: str) -> str:
    # pdfLaTeX stops at a character that it has no font for; XeLaTeX and LuaLaTeX take any.
    return rf"{{\ifdefined\Umathchar {char}\else U+{ord(char):04X}\fi}}"


_BEFORE_PYLATEXENC = [
    # After a row's `\\`, a bracket or a star would be read as its argument. Two hyphens would become a dash.
    (re.compile(r"[][*`]|-(?=-)"), r"{\g<0>}"),
    (re.compile(r"\|"), r"\\textbar{}"),
    (re.compile('"'), r"\\texttt{\\char34}"),
    # Beyond Latin and Greek, and for a few Latin letters, pylatexenc's commands need further packages.
    (re.compile("[^ -ſΑ-ώ−–—]|[«»ÐÞðþĄąĐđĘęĮįŉŊŋŲų]"), lambda match: _code_point(match[0])),
]
_ENCODER = UnicodeToLatexEncoder(
    conversion_rules=[UnicodeToLatexConversionRule(RULE_REGEX, _BEFORE_PYLATEXENC), "defaults"],
    replacement_latex_protection="braces-after-macro",
    unknown_char_policy=_code_point,
    unknown_char_warning=False,
)


def markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and names such as p_on stay readable.
    special = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(special, r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    return _ENCODER.unicode_to_latex(printable(text))


def file_stem(text: str, taken: set[str]) -> str:
    """A name that is safe on every file system and not yet in `taken`, to which it is added."""
    base = re.sub(r"[^a-z0-9_]+", "-", text.lower())[:80].strip("-") or "unnamed"
    stem, number = base, 1
    while stem in taken or re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", stem):
        number += 1
        stem = f"{base}-{number}"
    taken.add(stem)
    return stem
