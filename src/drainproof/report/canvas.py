"""An SVG drawing whose horizontal axis is time. Its classes are styled in templates/report.css."""

import math
from xml.etree.ElementTree import Element, SubElement, tostring

WIDTH = 1120
LEFT = 272  # the names end and the time begins
RIGHT = WIDTH - 24
LETTER = 6.3  # about the width of one

_SET_UP = 0.22  # the most of the width that the time before zero gets
_TICK_ROOM = 60


class Canvas:
    def __init__(self, start: float, end: float, zero: float) -> None:
        self.start, self.end, self._zero = start, max(end, start + 0.5), zero
        self._stretches: list[tuple[float, float, float, float]] = [(start, self.end, LEFT, RIGHT)]
        if _SET_UP < (zero - start) / (self.end - start) < 1:
            knee = LEFT + (RIGHT - LEFT) * _SET_UP
            self._stretches = [(start, zero, LEFT, knee), (zero, self.end, knee, RIGHT)]
        self._root = Element("svg", {"class": "timeline", "role": "img"})
        self._layers = {name: SubElement(self._root, "g") for name in ("back", "band", "main", "top")}

    def x(self, moment: float) -> float:
        moment = min(max(moment, self.start), self.end)
        start, end, left, right = self._stretches[0 if moment < self._zero else -1]
        return left + (right - left) * (moment - start) / (end - start)

    def add(
        self, tag: str, style: str, layer: str = "main", tip: str = "", **geometry: float | str
    ) -> Element:
        values = {k: v if isinstance(v, str) else f"{round(v, 1):g}" for k, v in geometry.items()}
        element = SubElement(self._layers[layer], tag, {"class": style, **values})
        if tip:
            SubElement(element, "title").text = tip
        return element

    def text(self, words: str, x: float, y: float, style: str = "note", layer: str = "top") -> Element:
        """`y` is the middle of the line."""
        element = self.add("text", style, layer, x=x, y=y + 4)
        element.text = words
        return element

    def caption(
        self, words: str, x: float, y: float, style: str = "note", left_of: float | None = None
    ) -> None:
        """To the right of `x`, or to the left where it would not fit."""
        if x + 9 + len(words) * LETTER < WIDTH:
            self.text(words, x + 9, y, style)
        else:
            self.text(words, (left_of or x) - 9, y, f"{style} end")

    def bar(
        self,
        style: str,
        start: float,
        end: float,
        top: float,
        height: float,
        tip: str = "",
        layer: str = "main",
    ) -> float:
        """Returns its width."""
        width = max(self.x(end) - self.x(start), 2)
        self.add("rect", style, layer, tip, x=self.x(start), y=top, width=width, height=height)
        return width

    def symbol(self, name: str, moment: float, y: float, tip: str) -> None:
        self.add("use", f"symbol {name}", "top", tip, href=f"#{name}", x=self.x(moment), y=y)

    def axis(self, top: float, bottom: float) -> None:
        ticks: set[float] = set()
        for start, end, left, right in self._stretches:
            rough = (end - start) * _TICK_ROOM / (right - left)
            power = 10 ** math.floor(math.log10(rough))
            step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
            first, last = math.ceil((start - self._zero) / step), math.floor((end - self._zero) / step)
            ticks |= {count * step for count in range(first, last + 1)}
        for seconds in sorted(ticks):
            x = self.x(self._zero + seconds)
            self.add("path", "grid", "band", d=f"M{x:.1f} {top:.0f}V{bottom:.0f}")
            for y in top - 11, bottom + 12:
                self.text(f"{seconds:+g} s" if seconds else "0", x, y, "tick")

    def finish(self, height: float, description: str) -> str:
        self._root.attrib |= {"viewBox": f"0 0 {WIDTH} {height:.0f}", "aria-label": description}
        return tostring(self._root, "unicode")
