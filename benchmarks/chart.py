"""Draw docs/performance.svg from the two tables of ratios in docs/performance.md.

python benchmarks/chart.py
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
TITLES = ["A step, once warm", "From the import to step 200"]


def ratios(title):
    section = PAGE.read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    rows = re.findall(r"^\| `(\w+)` (?:\| [\d.]+ ){4}\| ([\d.]+) \|", section, re.MULTILINE)
    return {name: float(ratio) for name, ratio in rows}


def main():
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "jflow", "font.size": 9})
    tables = [ratios(title) for title in TITLES]
    names = list(tables[0])[::-1]
    figure, panels = plt.subplots(1, 2, figsize=(8, 4.5), sharey=True, layout="constrained")
    for panel, title, table in zip(panels, TITLES, tables):
        values = [table[name] for name in names]
        colours = ["#2a78b5" if value >= 1 else "#d1603d" for value in values]
        bars = panel.barh(names, [value - 1 for value in values], left=1, color=colours)
        panel.bar_label(bars, [f"{value:g}" for value in values], padding=3)
        panel.set(xscale="log", title=title, xlabel="times as fast as the fastest TensorFlow")
        panel.set_xlim(min(values) / 2, max(values) * 2)
        panel.xaxis.set_major_formatter("{x:g}")
        panel.minorticks_off()
        panel.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.with_suffix(".svg"), metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
