"""Turns the results into text for a terminal, a Markdown table and an SVG chart."""

import math
import statistics
from xml.sax.saxutils import escape

COLUMNS = ("wall", "cpu", "memory", "requests", "sent", "received")
SIZES = {"memory", "sent", "received", "first_sent", "stored"}
COUNTS = {"requests", "objects", "rate"}


def show(metric, value):
    if value is None:
        return "-"
    if metric in COUNTS:
        return f"{value:,.0f}"
    if metric in SIZES:
        return f"{value / 1e6:,.1f} MB" if value >= 1e5 else f"{value / 1e3:.1f} kB"
    return f"{value:.2f} s" if value >= 0.1 else f"{value * 1000:.0f} ms"


class Outcome:
    """A row's medians, and how they compare with its target."""

    def __init__(self, row, results):
        self.row, self.results = row, results
        self.ours = self.median(row.ours)
        peers = [self.median(peer) for peer in row.peers]
        # How many times better ckptfs is than the best peer.
        self.gain = min(peers) / self.ours if self.ours and peers and all(peers) else None

    def samples(self, case):
        return self.results.get(case.key, {}).get("samples", [])

    def median(self, case, metric=None):
        metric = metric or self.row.metric
        values = [sample[metric] for sample in self.samples(case) if metric in sample]
        return statistics.median(values) if values else None

    def figure(self, case):
        return show(self.row.metric, self.median(case))

    @property
    def needed_gain(self):
        return self.row.better or (self.row.at_most and 1 / self.row.at_most)

    @property
    def ratio(self):
        if not self.gain:
            return ""
        if self.row.at_most or self.gain < 1:
            return f"{1 / self.gain:.2f}x the cost"
        return f"{self.gain:.1f}x better"

    @property
    def target(self):
        row = self.row
        if row.under:
            return f"under {row.under // 2**20} MiB"
        if row.at_most:
            return f"at most {row.at_most:g}x"
        return f"{row.better:g}x" if row.better else ""

    @property
    def verdict(self):
        if self.row.under and self.ours:
            return "met" if self.ours < self.row.under else "missed"
        if self.needed_gain and self.gain:
            return "met" if self.gain >= self.needed_gain else "missed"
        return "not measured" if self.target else ""


def details(outcome):
    row = outcome.row
    columns = dict.fromkeys([*COLUMNS, row.metric])
    target = outcome.target and f"target {outcome.target}: {outcome.verdict}"
    lines = [
        "  ".join(filter(None, [f"{row.name}: {row.title}", outcome.ratio, target])),
        " " * 24 + "".join(f"{name:>12}" for name in [*columns, "runs"]),
    ]
    for case in row.cases:
        figures = [show(metric, outcome.median(case, metric) or None) for metric in columns]
        cells = "".join(f"{cell:>12}" for cell in [*figures, len(outcome.samples(case))])
        lines.append(
            f"  {case.label:22}{cells}  {outcome.results.get(case.key, {}).get('error', '')}"
        )
    return "\n".join(line.rstrip() for line in lines) + "\n"


def table(outcomes):
    lines = [
        "| Work | ckptfs | Beside | Ratio | Target | | Runs |",
        "|---|--:|---|---|---|---|--:|",
    ]
    for outcome in outcomes:
        row = outcome.row
        peers = ", ".join(f"{peer.label} {outcome.figure(peer)}" for peer in row.peers)
        cells = (row.title, outcome.figure(row.ours), peers, outcome.ratio, outcome.target)
        runs = len(outcome.samples(row.ours))
        lines.append(f"| {' | '.join(cells)} | {outcome.verdict} | {runs} |")
    return "\n".join(lines) + "\n"


def chart(outcomes):
    """A bar for each row's gain over its best peer, on a log scale, with a tick at the target."""
    outcomes = [outcome for outcome in outcomes if outcome.gain and outcome.row.better]
    top, pitch = 50, 22
    bottom = top + pitch * len(outcomes)

    def x(gain):
        return round(400 + 55 * math.log2(min(max(gain, 0.5), 128)))

    def text(left, y, words, anchor="start"):
        return f'<text x="{left}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'

    shapes = [text(430, 20, "Times better than the best peer (ticks mark the targets)", "middle")]
    for gain in (1, 2, 4, 8, 16, 32, 64, 128):
        shapes.append(f'<path d="M{x(gain)} {top - 4}V{bottom}" stroke="#ddd"/>')
        shapes.append(text(x(gain), top - 10, f"{gain}x", "middle"))
    for number, outcome in enumerate(outcomes):
        y, end, goal = top + pitch * number, x(outcome.gain), x(outcome.needed_gain)
        colour = "#2b7bba" if outcome.verdict == "met" else "#e08a3c"
        shapes += [
            text(335, y + 13, outcome.row.title, "end"),
            f'<path d="M{x(1)} {y + 9}H{end}" stroke="{colour}" stroke-width="14"/>',
            f'<path d="M{goal} {y}v18" stroke="#222" stroke-width="2"/>',
            text(max(end, goal) + 6, y + 13, f"{outcome.gain:.1f}x"),
        ]
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="860" height="{bottom + 10}" '
        'font-family="sans-serif" font-size="12">\n'
        '<rect width="100%" height="100%" fill="#fff"/>\n' + "\n".join(shapes) + "\n</svg>\n"
    )
