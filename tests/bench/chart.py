"""`python -m tests.bench.chart OUT.svg RESULTS.json ...` draws the wall speeds in those files."""

import json
import sys
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .cases import CASES

_OURS, _THEIRS = "#1b6ca8", "#a9b0b8"
_IMPORTERS = {
    "kimport": "kimport",
    "librdkafka-malloc": "librdkafka, by hand",
    "connect": "Kafka Connect",
    "spark": "Spark",
}


def _bars(axes: Axes, title: str, speeds: dict[str, float], colours: list[str]) -> None:
    bars = axes.barh(list(speeds), list(speeds.values()), color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set_title(title, loc="left", fontweight="bold")
    axes.set_ylim(len(speeds) - 0.4, -0.6)
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def main(out: str, *files: str) -> None:
    results = (result for file in files for result in json.loads(Path(file).read_text())["results"])
    speed = {(it["case"], it["contender"]): it["mb_per_wall_second"] for it in results}
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "0", "font.size": 9})
    figure = Figure(figsize=(9, 6.5), layout="constrained")
    figure.suptitle("MB of messages a second, from Kafka into Parquet")
    panels = figure.subplots(2, 2, sharex=True, height_ratios=(1, 4))
    for column, case in enumerate(("text", "json")):
        importers = {label: speed[case, name] for name, label in _IMPORTERS.items()}
        _bars(panels[0, column], case, importers, [_OURS, *[_THEIRS] * 3])
    varied = {
        name: case
        for name, case in CASES.items()
        if case.versus and not case.setup and (name, "kimport") in speed
    }
    for column, parsed in enumerate((False, True)):
        names = (name for name, case in varied.items() if case.parses == parsed)
        title = "kimport: formats and rules" if parsed else "kimport: other topics of text"
        _bars(panels[1, column], title, {name: speed[name, "kimport"] for name in names}, [_OURS])
    figure.savefig(out, metadata={"Date": None, "Creator": None, "Format": None, "Type": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
