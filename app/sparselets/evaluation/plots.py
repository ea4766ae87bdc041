"""The curves of an evaluation, as picture files."""

from pathlib import Path
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure

from sparselets.evaluation.metrics import ClassResult, Curve


def precision_recall(results: dict[str, ClassResult], path: Path) -> None:
    curves = {f"{name}  {r.average_precision:.1f}": r.precision_recall()[::-1] for name, r in results.items()}
    _plot(curves, path, "Average precision", xlabel="Recall", ylabel="Precision", xlim=(0, 1))


def miss_rate(results: dict[str, ClassResult], path: Path) -> None:
    curves = {f"{name}  {r.log_average_miss_rate:.1f}%": r.miss_rate() for name, r in results.items()}
    labels = {"xlabel": "False positives per image", "ylabel": "Miss rate"}
    _plot(curves, path, "Log-average miss rate", **labels, xscale="log", xlim=(0.01, 10))


def _plot(curves: dict[str, Curve], path: Path, legend_title: str, **axes_settings: Any) -> None:
    figure = Figure(figsize=(8, 5.5), dpi=120, layout="constrained")
    axes = figure.add_subplot(ylim=(0, 1.01), **axes_settings)
    axes.grid(alpha=0.3)
    lines = [
        axes.plot(*curve, color=colormaps["tab10"](index % 10), linestyle=("-", "--", ":")[index // 10 % 3])[0]
        for index, curve in enumerate(curves.values())
    ]
    columns = 1 + len(curves) // 28
    legend = figure.legend(lines, curves, title=legend_title, loc="outside right upper", ncols=columns)
    for text in legend.get_texts():
        text.set_parse_math(False)
    figure.savefig(path)
