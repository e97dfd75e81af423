"""The race's tables and plot."""

import re
from pathlib import Path
from statistics import geometric_mean

from contenders import CONTENDERS, OURS

Times = dict[str, float]  # Seconds, by contender.
Results = dict[tuple[str, str], dict[int, Times]]  # By setting and collective, then by bytes.


def best_peer(times: Times) -> float:
    return min(seconds for name, seconds in times.items() if name != OURS)


def ratio(times: Times) -> float:
    return best_peer(times) / times[OURS]


def size_name(size: int) -> str:
    unit, name = next(pair for pair in ((10**6, "MB"), (10**3, "kB"), (1, "B")) if size >= pair[0])
    return f"{size / unit:g} {name}"


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.0f}" if seconds >= 1e-4 else f"{seconds * 1e6:.3g}"


def table(heads: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [heads, ["---"] * len(heads), *rows])


def summary(results: Results) -> str:
    groups = {key: list(by_size.items()) for key, by_size in results.items()}
    on_host = [
        entry for (setting, _), entries in groups.items() if setting == "host" for entry in entries
    ]
    if on_host:
        groups["host", "all five"] = on_host
    rows = []
    for (setting, work), entries in groups.items():
        size, worst = min(entries, key=lambda entry: ratio(entry[1]))
        mean = geometric_mean(ratio(times) for _, times in entries)
        rows.append([setting, work, f"**{mean:.2f}**", f"{ratio(worst):.2f} at {size_name(size)}"])
    rows.sort(key=lambda row: row[0] != "host")
    return table(["Setting", "Work", "Ratio", "Lowest"], rows)


def details(results: Results) -> str:
    sizes = sorted({size for by_size in results.values() for size in by_size})
    rows = []
    for (setting, work), by_size in results.items():
        cells = [
            f"{microseconds(by_size[size][OURS])} / {microseconds(best_peer(by_size[size]))}"
            if size in by_size
            else ""
            for size in sizes
        ]
        rows.append([f"{setting}, {work}", *cells])
    return table(["µs: Ringlet / best peer", *map(size_name, sizes)], rows)


def tables(results: Results) -> str:
    return f"{summary(results)}\n{details(results)}"


def write_into(page: Path, text: str) -> None:
    marked = re.compile(r"(?<=<!-- race -->\n).*(?=<!-- /race -->)", re.DOTALL)
    page.write_text(marked.sub(lambda _: text, page.read_text("utf-8")), "utf-8")


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure  # Only a full race needs it.

    panels = {
        setting: by_size for (setting, work), by_size in results.items() if work == "allreduce"
    }
    figure = Figure(figsize=(3.2 * len(panels), 3.6), layout="constrained")
    for index, (setting, by_size) in enumerate(panels.items()):
        axes = figure.add_subplot(
            1, len(panels), index + 1, xscale="log", title=setting, xlabel="bytes"
        )
        for colour, contender in enumerate(CONTENDERS):
            if all(contender.name in times for times in by_size.values()):
                speeds = [best_peer(times) / times[contender.name] for times in by_size.values()]
                width = 3 if contender.name == OURS else 1
                axes.plot(
                    list(by_size), speeds, f"C{colour}", linewidth=width, label=contender.name
                )
        axes.set_ylim(bottom=0)
        axes.grid(alpha=0.3)
    figure.axes[0].set_ylabel("allreduce speed (best peer = 1)")
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(), loc="lower center", ncol=len(CONTENDERS)
    )
    figure.get_layout_engine().set(rect=(0, 0.1, 1, 0.9))
    figure.savefig(path, dpi=90)
