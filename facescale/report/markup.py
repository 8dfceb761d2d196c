"""Pieces of HTML. Every text that passes through here stays text."""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from PIL import Image

from facescale.kernels.arrays import GreyArray


class Html(str):
    """Text that is markup already."""


def tag(name: str, /, *contents: Any, **attributes: Any) -> Html:
    """An underscore in an attribute's name is a hyphen, or is dropped from its end."""
    listed = "".join(f' {key.rstrip("_").replace("_", "-")}="{escape(str(v))}"' for key, v in attributes.items())
    inside = "".join(part if isinstance(part, Html) else escape(str(part)) for part in contents)
    return Html(f"<{name}{listed}>" + ("" if name in ("img", "meta") else f"{inside}</{name}>"))


def picture(pixels: GreyArray, description: str, zoom: int = 1) -> Html:
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "PNG")
    source = f"data:image/png;base64,{base64.b64encode(data.getvalue()).decode()}"
    style = "image-rendering:pixelated;max-width:100%"
    return tag("img", src=source, alt=description, width=pixels.shape[1] * zoom, style=style)


def table(rows: Iterable[Sequence[Any]], headings: Sequence[str] = ()) -> Html:
    head = [tag("tr", *(tag("th", heading) for heading in headings))] if headings else []
    return tag("table", *head, *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))


def card(title: str, fields: Mapping[str, Any], *extras: Html) -> Html:
    """How something stored shows itself in a notebook. Fields that are None are left out."""
    rows = [(key, f"{value:,}" if type(value) is int else value) for key, value in fields.items() if value is not None]
    return tag("div", tag("b", title), table(rows), *extras)
