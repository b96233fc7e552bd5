"""Icons, loaded by path because Qt 6 has no compiled resources."""

from pathlib import Path

from qgis.PyQt.QtGui import QIcon


def get_icon_path(name: str) -> str:
    return str(Path(__file__).with_name(f"{name}.svg"))


def load_icon(name: str) -> QIcon:
    return QIcon(get_icon_path(name))
