"""Draws castfuse's speed over the best peer's: a panel for each size, and a bar for each chain."""

import statistics
from typing import NamedTuple
from xml.sax.saxutils import escape

LEFT, TOP, PANEL, BAR_ROOM, ROW = 136, 88, 270, 120, 26
FASTER, SLOWER, INK, FAINT = "#1f6feb", "#cf5c00", "#1f2328", "#59636e"


class Bar(NamedTuple):
    chain: str
    size: str
    speedup: float
    peer: str


def headline(bars: list[Bar]) -> str:
    mean = statistics.geometric_mean(bar.speedup for bar in bars)
    basis = f"geometric mean of {len(bars)} cases"
    return f"castfuse runs at {mean:.2f}× the speed of the best peer ({basis})"


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def draw_bar(bar: Bar, x: float, y: float, scale: float) -> list[str]:
    length = bar.speedup * scale
    colour = FASTER if bar.speedup >= 1 else SLOWER
    after = x + max(length, scale) + 6
    return [
        f'<rect x="{x}" y="{y + 4}" width="{length:.1f}" height="{ROW - 8}" fill="{colour}"/>',
        text(after, y + 17, f"{bar.speedup:.1f}×", 'font-weight="600"'),
        text(after + 46, y + 17, bar.peer, f'font-size="11" fill="{FAINT}"'),
    ]


def draw(bars: list[Bar], caption: str) -> str:
    chains = list(dict.fromkeys(bar.chain for bar in bars))
    sizes = list(dict.fromkeys(bar.size for bar in bars))
    scale = BAR_ROOM / max(1, *(bar.speedup for bar in bars))
    bottom = TOP + ROW * len(chains)
    width, height = LEFT + PANEL * max(len(sizes), 3), bottom + 30
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" width="{width}" '
        f'height="{height}" font-family="system-ui, sans-serif" font-size="13" fill="{INK}">',
        f"<title>{escape(headline(bars))}</title>",
        f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
        text(16, 28, headline(bars), 'font-size="16" font-weight="600"'),
        text(16, 48, caption, f'font-size="11" fill="{FAINT}"'),
    ]
    for row, chain in enumerate(chains):
        parts.append(text(LEFT - 10, TOP + ROW * row + 17, chain, 'text-anchor="end"'))
    for bar in bars:
        x, y = LEFT + PANEL * sizes.index(bar.size), TOP + ROW * chains.index(bar.chain)
        parts += draw_bar(bar, x, y, scale)
    for column, size in enumerate(sizes):
        x = LEFT + PANEL * column
        parts += [
            text(x, TOP - 8, f"{size} elements", 'font-weight="600"'),
            f'<path d="M{x + scale:.1f} {TOP}V{bottom + 2}" stroke="{INK}" stroke-dasharray="3"/>',
            text(
                x + scale - 6, bottom + 16, "1× = the best peer", f'font-size="11" fill="{FAINT}"'
            ),
        ]
    return "\n".join([*parts, "</svg>\n"])
