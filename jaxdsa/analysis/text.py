"""Users' names and labels, kept as text wherever they go."""

import functools
import re

from pylatexenc.latexencode import unicode_to_latex

from jaxdsa.text import printable

_NOT_FOR_PYLATEXENC = {
    # After a row's `\\`, an opening bracket or a star would be read as its argument.
    **{char: "{" + char + "}" for char in "[]*`"},
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
}
# Beyond Latin and Greek, and for a few Latin letters, pylatexenc has no command or needs further packages.
_BEYOND_PLAIN_LATEX = re.compile("[^ -žΑ-ώ−–—]|[«»¸ÐÞðþĄąĐđĘęĮįŉŊŋŲų]")


def markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and names such as p_on stay readable.
    special = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(special, r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    escaped = re.sub(r"[^A-Za-z0-9 .]", lambda match: _latex_character(match[0]), printable(text))
    return escaped.replace("--", "-{}-{}")  # two hyphens would become a dash


@functools.cache  # pylatexenc is slow, and a large report has 200,000 cells
def _latex_character(char: str) -> str:
    if _BEYOND_PLAIN_LATEX.match(char):
        # pdfLaTeX stops at a character that it has no font for; XeLaTeX and LuaLaTeX take any.
        return rf"{{\ifdefined\Umathchar {char}\else U+{ord(char):04X}\fi}}"
    return _NOT_FOR_PYLATEXENC.get(char) or unicode_to_latex(
        char, replacement_latex_protection="braces-after-macro"
    )


def file_stem(text: str, taken: set[str]) -> str:
    """A name that is safe on every file system and not yet in `taken`, to which it is added."""
    base = re.sub(r"[^a-z0-9_]+", "-", text.lower())[:80].strip("-") or "unnamed"
    stem, number = base, 1
    while stem in taken or re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", stem):
        number += 1
        stem = f"{base}-{number}"
    taken.add(stem)
    return stem
