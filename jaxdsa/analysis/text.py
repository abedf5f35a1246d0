"""Users' names and labels, kept as text wherever they go."""

import re
import unicodedata

_LATEX = {
    **{char: "\\" + char for char in "&%$#_{}"},
    # After a row's `\\`, an opening bracket or a star would be read as its argument.
    **{char: "{" + char + "}" for char in "[]*`"},
    **{char: f"${char}$" for char in "<>|"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    '"': r"\texttt{\char34}",
    "±": r"$\pm$",
    "−": "$-$",
    "×": r"$\times$",
    "ß": r"\ss{}",
    "ø": r"\o{}",
    "ł": r"\l{}",
}
_GREEK = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon"
_GREEK += " phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"
_LATEX |= {
    letter: f"$\\{name}$"
    for letter, name in zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK.split(), strict=True)
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def printable(text: str) -> str:
    """Control and direction characters spelt out, so that none acts on a terminal or breaks a line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def markdown(text: str) -> str:
    # An underscore inside a word is no emphasis, and names such as p_on stay readable.
    special = r"[\\`*\[\]<>|&~$#@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\."
    return re.sub(special, r"\\\g<0>", printable(text))


def latex(text: str) -> str:
    escaped = re.sub(r"[^A-Za-z0-9 .]", lambda match: _latex_character(match[0]), printable(text))
    return escaped.replace("--", "-{}-{}")  # two hyphens would become a dash


def _latex_character(char: str) -> str:
    if char in _LATEX or char.isascii():
        return _LATEX.get(char, char)
    parts = unicodedata.normalize("NFD", char)
    if parts[0].isascii() and parts[1:] in _ACCENTS:
        return f"\\{_ACCENTS[parts[1:]]}{{{parts[0]}}}"
    # pdfLaTeX stops at a character that it has no font for; XeLaTeX and LuaLaTeX take any.
    return rf"{{\ifdefined\Umathchar {char}\else U+{ord(char):04X}\fi}}"


def file_stem(text: str, taken: set[str]) -> str:
    """A name that is safe on every file system and not yet in `taken`, to which it is added."""
    base = re.sub(r"[^a-z0-9_]+", "-", text.lower())[:80].strip("-") or "unnamed"
    stem, number = base, 1
    while stem in taken or re.fullmatch(r"con|prn|aux|nul|com\d|lpt\d", stem):
        number += 1
        stem = f"{base}-{number}"
    taken.add(stem)
    return stem
