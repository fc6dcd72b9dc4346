"""A bar for each query: Coppice's time over DuckDB's, on a scale of doublings."""

import math
from html import escape

ROW_HEIGHT, LABEL_WIDTH, DOUBLING_WIDTH, DOUBLINGS = 17, 170, 70, 4


def ratio_chart(title: str, ratios: dict[str, float]) -> str:
    middle, bottom = LABEL_WIDTH + DOUBLINGS * DOUBLING_WIDTH, 34 + ROW_HEIGHT * len(ratios)
    shapes = [
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="8" y="18" font-weight="bold">{escape(title)}</text>',
    ]
    for doubling in range(-DOUBLINGS, 3):
        x = middle + doubling * DOUBLING_WIDTH
        shapes.append(f'<path d="M{x} 28V{bottom}" stroke="{"#ddd" if doubling else "#333"}"/>')
        shapes.append(f'<text x="{x}" y="{bottom + 14}" text-anchor="middle">{2.0**doubling:.2g}</text>')
    for row, (name, ratio) in enumerate(ratios.items()):
        y, length = 32 + ROW_HEIGHT * row, max(-DOUBLINGS, min(2, math.log2(ratio))) * DOUBLING_WIDTH
        colour, label_x, anchor = ("#c8553d", middle - 5, "end") if ratio > 1 else ("#2a7f62", middle + 5, "start")
        shapes.append(f'<text x="8" y="{y + 10}">{escape(name)}</text>')
        shapes.append(
            f'<rect x="{middle + min(length, 0):.0f}" y="{y}" width="{abs(length):.0f}" height="12" fill="{colour}"/>'
        )
        shapes.append(f'<text x="{label_x}" y="{y + 10}" text-anchor="{anchor}">{ratio:.2f}</text>')
    size = f'width="{middle + 2 * DOUBLING_WIDTH + 20}" height="{bottom + 22}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">',
            *shapes,
            "</svg>\n",
        ]
    )
