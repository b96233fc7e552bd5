"""A self-contained HTML page. All text added to it is escaped."""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

from ...core.formatting import format_number
from ...core.progress import check_cancelled
from ..escaping import escape_unprintable

# A row label of up to this many characters is not wrapped.
_MAX_NOWRAP_LENGTH = 30
_STYLESHEET = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2730; background: #fff; max-width: 56rem;
       margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.6rem; margin-bottom: .5rem; overflow-wrap: anywhere }
h2 { font-size: 1.15rem; margin-top: 2rem; border-bottom: 1px solid #d5dce2; break-after: avoid }
h3 { font-size: 1rem; break-after: avoid }
.subtitle { color: #56626d; margin-top: 0 }
.lead { font-size: 1.1rem; background: #eef4f9; border-left: 4px solid #2c6fad;
        padding: .7rem 1rem }
table { border-collapse: collapse; margin: .8rem 0; font-size: .92rem }
th, td { padding: .25rem .7rem; border-bottom: 1px solid #e3e8ec; text-align: left;
         vertical-align: top }
td:last-child, li { overflow-wrap: anywhere }
td:last-child { white-space: pre-line }
td:first-child:not(.long) { white-space: nowrap }
.number { text-align: right; font-variant-numeric: tabular-nums }
td.number { white-space: nowrap }
figure { margin: 1rem 0 }
figure, tr { break-inside: avoid }
img { max-width: 100%; display: block }
figcaption { color: #56626d; font-size: .88rem }
@media print { body { margin: 0; max-width: none; font-size: 10.5pt } }
"""


class ReportPage:
    def __init__(self, title: str, summary: str) -> None:
        self.title = title
        lines = summary.split("\n")
        self._html_fragments = [f'<p class="lead">{escape(line)}</p>' for line in lines]

    def add_subtitle(self, text: str) -> None:
        self._html_fragments.insert(0, f'<p class="subtitle">{escape(text)}</p>')

    def add_heading(self, text: str, level: int = 2) -> None:
        self._html_fragments.append(f"<h{level}>{escape(text)}</h{level}>")

    def add_paragraph(self, text: str) -> None:
        self._html_fragments.append(f"<p>{escape(text)}</p>")

    def add_list(self, texts: Iterable[str]) -> None:
        items = "".join(f"<li>{escape(text)}</li>" for text in texts)
        self._html_fragments.append(f"<ul>{items}</ul>")

    def add_table(self, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Add a table. A column is right-aligned if its first cell is a number."""
        first_row = rows[0] if rows else header
        styles = [' class="number"' * isinstance(cell, (int, float)) for cell in first_row]
        lines = ["".join(f"<th{style}>{escape(name)}</th>" for name, style in zip(header, styles))]
        for row in zip(*map(_format_column, zip(*rows))):
            is_long = len(row[0]) > _MAX_NOWRAP_LENGTH
            cells = zip(row, [' class="long"', *styles[1:]] if is_long else styles)
            lines.append("".join(f"<td{style}>{escape(cell)}</td>" for cell, style in cells))
        body = "".join(f"<tr>{line}</tr>" for line in lines)
        self._html_fragments.append(f"<table>{body}</table>")

    def add_figure(self, png: bytes, caption: str) -> None:
        check_cancelled()
        source = "data:image/png;base64," + base64.b64encode(png).decode()
        image, caption = f'<img src="{source}" alt="{escape(caption)}">', escape(caption)
        self._html_fragments.append(f"<figure>{image}<figcaption>{caption}</figcaption></figure>")

    def save(self, path: Path) -> None:
        lines = [
            '<!DOCTYPE html><html lang="en"><head><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width">',
            f"<title>{escape(self.title)}</title><style>{_STYLESHEET}</style></head><body>",
            f"<h1>{escape(self.title)}</h1>",
            *self._html_fragments,
            "</body></html>\n",
        ]
        path.write_text(escape_unprintable("\n".join(lines)), encoding="utf-8")


def _format_column(column: Sequence[object]) -> list[str]:
    """Format a column with a common number of decimals, unless magnitudes differ too much."""
    floats = [cell for cell in column if isinstance(cell, float) and math.isfinite(cell) and cell]
    largest = max(map(abs, floats), default=1.0)
    decimals = max(0, 2 - math.floor(math.log10(largest)))

    def format_cell(cell: object) -> str:
        if not isinstance(cell, float):
            return f"{cell:,}" if isinstance(cell, int) else str(cell)
        is_small = largest > 100 and abs(cell) < largest / 100
        if not math.isfinite(cell) or not 1e-4 < largest < 1e9 or is_small:
            return format_number(cell)
        return f"{round(cell, decimals) + 0.0:,.{decimals}f}".replace("-", "−")

    return [format_cell(cell) for cell in column]
