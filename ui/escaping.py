"""Escaping of unprintable characters. It does not use Qt, so reports can be built without QGIS."""

import re

# Characters that XML does not allow, even as character references.
_UNPRINTABLE_PATTERN = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(text: str) -> str:
    r"""Replace unprintable characters with escapes such as \x1a, so that names stay distinct."""
    return _UNPRINTABLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)
