"""The report's figures as still pictures, for a paper and for a public page."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import matplotlib

from simtune_dashboards.report.drawing import draw
from simtune_dashboards.report.figures import Figure
from simtune_dashboards.report.fonts import Fonts
from simtune_dashboards.report.map_drawing import draw_map, words_of
from simtune_dashboards.report.maps import Map

_UNDATED = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}


class Pictures:
    """Draws these figures, all in the same fonts."""

    def __init__(self, figures: Sequence[Figure | Map]) -> None:
        self._fonts = Fonts([word for figure in figures for word in _words(figure)])
        self._style: dict[Any, Any] = {
            "font.family": self._fonts.families,
            "font.size": 8,
            "text.parse_math": False,
            "pdf.fonttype": 42,  # publishers refuse Type 3
            "svg.hashsalt": "simtune",
            "axes.spines.top": False,
            "axes.spines.right": False,
        }

    def files(self, figure: Figure | Map, title: str, *suffixes: str) -> dict[str, bytes]:
        files, fonts = {}, self._fonts
        with matplotlib.rc_context(self._style):
            canvas = draw(figure, fonts) if isinstance(figure, Figure) else draw_map(figure, fonts)
            for suffix in suffixes:
                file = io.BytesIO()
                canvas.savefig(file, format=suffix, metadata={"Title": title, **_UNDATED[suffix]})
                files[suffix] = file.getvalue()
        return files

    def address(self, figure: Figure | Map) -> str:
        """For an `img` that holds its picture itself."""
        picture = self.files(figure, figure.caption, "svg")["svg"]
        return f"data:image/svg+xml;base64,{base64.b64encode(picture).decode()}"


def _words(figure: Figure | Map) -> list[str]:
    if not isinstance(figure, Figure):
        return list(words_of(figure))
    names = [line.name for line in figure.lines]
    return [figure.x_label or "", figure.y_label, *figure.ticks, *names]
