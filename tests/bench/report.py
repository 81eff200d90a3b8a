"""Medians, as a Markdown table and as JSON."""

import os
import platform
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .cases import CASES, MB
from .measure import Sample
from .topics import Topic

_COLUMNS = (
    "Case",
    "Contender",
    "Runs",
    "Wall s",
    "MB / wall s",
    "MB / CPU s",
    "Peak RSS MB",
    "Output MB",
    "kimport's speed, wall / CPU",
)


@dataclass
class Result:
    """Every run of one contender on one case."""

    case: str
    contender: str
    topic: Topic
    samples: list[Sample] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)

    def median(self, measure: str, unit: int = 1) -> float | None:
        values = [getattr(sample, measure) for sample in self.samples]
        return statistics.median(values) / unit if values and None not in values else None

    def speed(self, clock: str) -> float | None:
        """MB of message values for each second of `wall` or `cpu`."""
        drained = self.topic.value_bytes if CASES[self.case].drains else 0
        return _ratio(drained / MB, self.median(clock))

    def figures(self) -> dict[str, float]:
        runs = [sample.figures for sample in self.samples]
        names = runs[0] if runs else {}
        return {name: statistics.median(run[name] for run in runs) for name in names}


def _ratio(top: float | None, bottom: float | None) -> float | None:
    return top / bottom if top and bottom else None


def _number(value: float | None, digits: int = 0, unit: str = "") -> str:
    return "-" if value is None else f"{value:,.{digits}f}{unit}"


def _comparison(result: Result, results: Sequence[Result]) -> str:
    """kimport against this contender; on kimport's own row, against the case that this varies."""
    ours = {each.case: each for each in results if each.contender == "kimport"}
    is_ours = result.contender == "kimport"
    top = ours.get(result.case)
    bottom = ours.get(CASES[result.case].versus or "") if is_ours else result
    if top is None or bottom is None:
        return ""
    ratios = (_ratio(top.speed(clock), bottom.speed(clock)) for clock in ("wall", "cpu"))
    text = " / ".join(_number(ratio, 2, "x") for ratio in ratios)
    return f"{text} of {bottom.case}" if is_ours else text


def markdown(results: Sequence[Result]) -> str:
    rows = [_COLUMNS, ("---", "---", *["---:"] * (len(_COLUMNS) - 2))]
    for result in results:
        failed = f" ({len(result.failures)} failed)" if result.failures else ""
        rows.append(
            (
                result.case,
                result.contender,
                f"{len(result.samples)}{failed}",
                _number(result.median("wall"), 3),
                _number(result.speed("wall")),
                _number(result.speed("cpu")),
                _number(result.median("rss", MB)),
                _number(result.median("stored", MB), 1),
                _comparison(result, results),
            )
        )
    lines = [f"| {' | '.join(row)} |" for row in rows]
    notes = [
        f"- {result.case}: " + "; ".join(f"{name} {value:g}" for name, value in figures.items())
        for result in results
        if (figures := result.figures())
    ]
    return "\n".join([*lines, "", *notes]).rstrip()


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / (1 << 30)
    cores = len(os.sched_getaffinity(0))
    return f"{cores} cores of {next(models, platform.machine())}, {memory:.0f} GiB"


def document(results: Sequence[Result]) -> dict[str, object]:
    return {
        "machine": machine(),
        "results": [
            {
                "case": result.case,
                "contender": result.contender,
                "messages": result.topic.messages,
                "value_bytes": result.topic.value_bytes,
                "mb_per_wall_second": result.speed("wall"),
                "mb_per_cpu_second": result.speed("cpu"),
                "peak_rss_mb": result.median("rss", MB),
                "output_mb": result.median("stored", MB),
                "figures": result.figures(),
                "samples": [asdict(sample) for sample in result.samples],
                "failures": result.failures,
            }
            for result in results
        ],
    }
