"""The letters of each language, and the word pieces that hold others."""

import re
from collections.abc import Sequence
from string import ascii_lowercase as _LATIN

from synthformer.errors import OptionError

_CYRILLIC = "абвгдежзийклмнопрстуфхцчшщьюя"

# Each alphabet includes the accents of the language's everyday loanwords.
LANGUAGES = {
    "bg": ("Bulgarian", _CYRILLIC + "ъѝ"),
    "cs": ("Czech", _LATIN + "áčďéěíňóřšťúůýž"),
    "da": ("Danish", _LATIN + "åæéø"),
    "de": ("German", _LATIN + "äéößü"),
    "el": ("Greek", "αβγδεζηθικλμνξοπρσςτυφχψωάέήίόύώϊϋΐΰ"),
    "en": ("English", _LATIN),
    "es": ("Spanish", _LATIN + "áéíñóúü"),
    "et": ("Estonian", _LATIN + "äõöšüž"),
    "fi": ("Finnish", _LATIN + "åäöšž"),
    "fr": ("French", _LATIN + "àâæçèéêëîïôœùûüÿ"),
    "hr": ("Croatian", _LATIN + "čćđšž"),
    "hu": ("Hungarian", _LATIN + "áéíóöőúüű"),
    "it": ("Italian", _LATIN + "àèéìíîòóùú"),
    "lt": ("Lithuanian", _LATIN + "ąčęėįšųūž"),
    "lv": ("Latvian", _LATIN + "āčēģīķļņšūž"),
    "mt": ("Maltese", _LATIN + "àċèġħìòùż"),
    "nl": ("Dutch", _LATIN + "áàäéèêëíïóöúü"),
    "pl": ("Polish", _LATIN + "ąćęłńóśźż"),
    "pt": ("Portuguese", _LATIN + "áàâãçéêíóôõúü"),
    "ro": ("Romanian", _LATIN + "ăâîșşțţ"),
    "ru": ("Russian", _CYRILLIC + "ёъыэ"),
    "sk": ("Slovak", _LATIN + "áäčďéíĺľňóôŕšťúýž"),
    "sl": ("Slovenian", _LATIN + "čćđšž"),
    "sv": ("Swedish", _LATIN + "åäéö"),
    "uk": ("Ukrainian", _CYRILLIC + "ґєії"),
}


def language_code(language: str) -> str:
    """The code of "en", "EN", "en-US", "en_US.UTF-8" or "English"."""
    typed = re.split(r"[-_.]", str(language).strip().lower())[0]
    for code, (name, _) in LANGUAGES.items():
        if typed in (code, name.lower()):
            return code
    raise OptionError(
        f"language={language!r} is not one of {', '.join(LANGUAGES)}: "
        "leave it out for the model to choose."
    )


def foreign_pieces(pieces: Sequence[str], code: str) -> list[int]:
    """The ids of the pieces with a letter that the language lacks."""
    name, alphabet = LANGUAGES[code]
    letters = [set(filter(str.isalpha, piece.lower())) for piece in pieces]
    foreign = set().union(*letters).difference(alphabet)
    if not any(own - foreign for own in letters):
        raise OptionError(f"language={code!r}: this model has none of the letters of {name}.")
    return [token for token, own in enumerate(letters) if own & foreign]
