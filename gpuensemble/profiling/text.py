"""A profile's figures for people."""

import io
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from tqdm import tqdm

from gpuensemble.core.recorder import TO_DEVICE, TO_HOST
from gpuensemble.profiling.summary import UNITS

SIMULATED = "This ran on a simulator, so its times mean nothing. Its counts hold."
_NO_GRAPHS = "Unprofiled boosting may replay its rounds as a graph, with less time in no kernel."
_WIDEST = 200
_RULES = box.Box("    \n    \n -- \n    \n -- \n    \n    \n    \n", ascii=True)
_COLUMNS = ("launches", "ms", "share", *UNITS, "bytes", "throughput", "of copy")


def amount(number: float | None, unit: str = "") -> str:
    """A number as text, to three digits, with an SI prefix."""
    if not number:
        return "-"
    return f"{number}{unit}" if number in range(1000) else tqdm.format_sizeof(number, unit)


def plain_table(labels: tuple[str, ...], figures: tuple[str, ...]) -> Table:
    table = Table(*labels, box=_RULES, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for heading in figures:
        table.add_column(heading, justify="right", no_wrap=True)
    return table


def _kernel_table(summary: dict[str, Any]) -> Table:
    table, mixed = plain_table(("kernel",), _COLUMNS), len(summary["devices"]) > 1

    def time(seconds: float) -> tuple[str, str]:
        return f"{1000 * seconds:,.2f}", f"{seconds / summary['seconds']:.1%}"

    for kernel in summary["kernels"]:
        rate, fraction = kernel["throughput"], kernel["bandwidth_fraction"]
        table.add_row(
            f"{kernel['name']} ({kernel['device']})" if mixed else kernel["name"],
            f"{kernel['launches']:,}",
            *time(kernel["seconds"]),
            *(amount(kernel[name]) for name in (*UNITS, "bytes")),
            amount(rate, f" {kernel['unit']}/s"),
            f"{fraction:.1%}" if fraction else "-",
        )
    table.add_section()
    table.add_row("compilation", "", *time(summary["compile_seconds"]))
    table.add_row("in no kernel", "", *time(summary["unaccounted_seconds"]))
    table.add_row("total", "", *time(summary["seconds"]))
    return table


def report_text(summary: dict[str, Any]) -> str:
    lines = [SIMULATED] * summary["simulated"]
    for device, entry in summary["devices"].items():
        bandwidth = amount(entry["copy_bytes_per_second"], "B/s")
        lines.append(f"{device}: {entry['name']}; copies at {bandwidth}")
    page = io.StringIO()
    Console(file=page, width=_WIDEST, color_system=None, force_jupyter=False).print(
        _kernel_table(summary)
    )
    lines += ["", *map(str.rstrip, page.getvalue().splitlines()), ""]
    up, down = (summary["transfers"][way] for way in (TO_DEVICE, TO_HOST))
    peaks = (f"{amount(n, 'B')} ({device})" for device, n in sorted(summary["peak_bytes"].items()))
    lines += [
        f"transfers: {up['count']:,} to the device, of {up['bytes']:,} bytes; "
        f"{down['count']:,} to the host, of {down['bytes']:,} bytes",
        f"host syncs: {summary['host_syncs']:,}",
        f"peak memory: {', '.join(peaks)}",
    ]
    lines += [_NO_GRAPHS] * any(entry["name"] == "start_trees" for entry in summary["kernels"])
    return "\n".join(lines).lstrip()
