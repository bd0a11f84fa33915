"""An HTML page of text, tables and pictures, which needs no other file and runs no script."""

import base64
import html
import io
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from gpuensemble.core.extras import optional_module
from gpuensemble.core.text import printable
from gpuensemble.io.atomic import replacing

#: A caption, the width and height in inches, and what draws it on `ax`.
Picture = tuple[str, tuple[float, float], Callable[..., Any]]

USUAL = 6.0, 3.8
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff;
  max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }}
h1 {{ font-size: 1.5rem; }}
table {{ border-collapse: collapse; font-variant-numeric: tabular-nums; overflow-wrap: normal; }}
th, td {{ padding: .3rem min(1rem, 1.5vw); border-bottom: 1px solid #ddd; text-align: right; }}
th:nth-child(2), td:nth-child(2) {{ text-align: left; }}
.table {{ overflow-x: auto; }}
pre {{ background: #f4f4f4; padding: .7rem 1rem; white-space: pre-wrap; }}
main {{ display: grid; gap: 2rem;
  grid-template-columns: repeat(auto-fit, minmax(min(28rem, 100%), 1fr)); }}
figure {{ margin: 0; }}
figure.wide {{ grid-column: 1 / -1; }}
figcaption {{ font-weight: 600; }}
img {{ width: 100%; }}
</style>
<h1>{title}</h1>
{body}
</html>
"""


def _text(value: object) -> str:
    return html.escape(printable(value))


def element(tag: str, text: object) -> str:
    return f"<{tag}>{_text(text)}</{tag}>"


def table(cells: Sequence[Sequence[str]]) -> str:
    """Headings, and then rows. The second column holds names."""
    rows = (
        "<tr>" + "".join(element("td" if number else "th", cell) for cell in row) + "</tr>\n"
        for number, row in enumerate(cells)
    )
    return f'<div class="table"><table>{"".join(rows)}</table></div>'


def figures(pictures: Iterable[Picture]) -> str:
    return "<main>" + "\n".join(_figure(*picture) for picture in pictures) + "</main>"


def write_page(path: Path, title: str, parts: Iterable[str]) -> None:
    """`parts` come from the functions above."""
    page = _PAGE.format(title=_text(title), body="\n".join(parts))
    with replacing(path, "w", encoding="utf-8") as file:
        file.write(page)


def _figure(caption: str, inches: tuple[float, float], draw: Callable[..., Any]) -> str:
    matplotlib, drawing = optional_module("matplotlib", "plot"), io.BytesIO()
    canvas = optional_module("matplotlib.figure", "plot").Figure(inches, layout="constrained")
    try:
        draw(canvas.subplots())
    except ValueError as error:
        return f"<p>{_text(caption)} could not be drawn: {_text(error)}</p>"
    # The browser sets the text, so names in any script are shown.
    with matplotlib.rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
    source = "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
    return (
        f'<figure class="{"usual" if inches == USUAL else "wide"}"><figcaption>{_text(caption)}'
        f'</figcaption><img alt="{_text(caption)}" src="{source}"></figure>'
    )
