"""Tables and plots of a measurement over a range of arguments."""

from __future__ import annotations

import html
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from urllib.parse import quote


@dataclass
class Benchmark:
    """One table or plot: a row for each of `x_vals`, and a column or line for each of `line_vals`.

    Args:
        x_names: The arguments that change from row to row. The first is the plot's x axis.
        x_vals: For each row, one value for all of `x_names`, or a tuple or list with one for each.
        line_arg: The argument that takes each of `line_vals`, whose titles are `line_names`.
        plot_name: The title, and the stem of the saved files. If it is empty there is no plot.
        args: The arguments that never change.
        styles: A colour and a line style for each line.
    """

    x_names: list[str]
    x_vals: list[Any]
    line_arg: str
    line_vals: list[Any]
    line_names: list[str]
    plot_name: str
    args: dict[str, Any]
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Sequence[tuple[str, str]] | None = None

    def rows(self) -> list[list[Any]]:
        """The values of `x_names` in each row. Raises `ValueError` if the sizes disagree."""
        if len(self.line_names) != len(self.line_vals):
            raise ValueError(f"{self.plot_name}: line_names needs a name for each of line_vals")
        count = len(self.x_names)
        rows = [list(x) if isinstance(x, tuple | list) else [x] * count for x in self.x_vals]
        for row in rows:
            if len(row) != count:
                raise ValueError(f"{self.plot_name}: expected values for {self.x_names}, got {row}")
        return rows


def _library(name: str) -> Any:
    try:
        return import_module(name)
    except ImportError as error:
        raise ImportError(f"perf_report needs {name}: pip install matplotlib pandas") from error


def _spread(result: Any) -> tuple[Any, Any, Any]:
    """A measurement is a value, or a value and the two ends of a band around it."""
    if not isinstance(result, tuple | list):
        return result, None, None
    if len(result) != 3:
        raise ValueError(f"a benchmark must give a value or (value, low, high), got {result!r}")
    return result[0], result[1], result[2]


class Mark:
    """A function under `perf_report`."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn = fn
        self.benchmarks = benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str | os.PathLike[str] | None = "",
        return_df: bool = False,
        *,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        """Measure every benchmark. Other keywords go to the function.

        Args:
            save_path: A folder for `<plot_name>.csv`, `<plot_name>.png` and `results.html`.
            return_df: Give each table as a pandas `DataFrame`.
            diff_col: Where there are two lines, add a column with the second less the first.
            save_precision: Decimal places in the CSV file.
        """
        is_single = isinstance(self.benchmarks, Benchmark)
        benchmarks: Any = [self.benchmarks] if is_single else list(self.benchmarks)  # type: ignore[arg-type]
        # Whatever can be refused is refused before the measurements, which may take hours.
        grids = [bench.rows() for bench in benchmarks]
        pandas = _library("pandas")
        plots = show_plots or bool(save_path)
        if plots and any(bench.plot_name for bench in benchmarks):
            _library("matplotlib")
        if save_path:
            os.makedirs(save_path, exist_ok=True)
        tables, sections = [], []
        for bench, rows in zip(benchmarks, grids, strict=True):
            results = [self._measure(bench, row, kwargs) for row in rows]
            titles = [f"{n} ({bench.ylabel})" if bench.ylabel else n for n in bench.line_names]
            cells = [row + [r[0] for r in found] for row, found in zip(rows, results, strict=True)]
            table = pandas.DataFrame(cells, columns=[*bench.x_names, *titles])
            if diff_col and len(titles) == 2:
                table["Diff"] = table.iloc[:, -1] - table.iloc[:, -2]
            tables.append(table)
            if print_data:
                print(f"{bench.plot_name}:", table.to_string(), sep="\n")
            stem = bench.plot_name.replace(os.sep, "_") or f"table-{len(tables)}"
            if save_path:
                path = os.path.join(save_path, f"{stem}.csv")
                table.to_csv(path, index=False, float_format=f"%.{save_precision}f")
                image = f'<img src="{quote(stem)}.png" alt="">' if bench.plot_name else ""
                heading = f"<h2>{html.escape(bench.plot_name)}</h2>"
                sections += [heading, image, table.to_html(index=False)]
                _write_page(save_path, sections)
            if plots and bench.plot_name:
                image_path = os.path.join(save_path, f"{stem}.png") if save_path else None
                _plot(bench, [row[0] for row in rows], results, image_path, show_plots)
        if not return_df:
            return None
        return tables[0] if is_single else tables

    def _measure(self, bench: Benchmark, row: list[Any], extra: dict[str, Any]) -> list[Any]:
        point = dict(zip(bench.x_names, row, strict=True))
        return [
            _spread(self.fn(**point, **{bench.line_arg: line}, **bench.args, **extra))
            for line in bench.line_vals
        ]


def _write_page(folder: str | os.PathLike[str], sections: list[str]) -> None:
    with open(os.path.join(folder, "results.html"), "w", encoding="utf-8") as page:
        print('<!doctype html>\n<meta charset="utf-8">', *sections, sep="\n", file=page)


def _plot(
    bench: Benchmark, xs: list[Any], results: list[list[Any]], path: str | None, show: bool
) -> None:
    # A figure of its own needs no display, and leaves the user's figures alone.
    pyplot = _library("matplotlib.pyplot") if show else None
    figure = (pyplot.figure if pyplot else _library("matplotlib.figure").Figure)(layout="tight")
    axes = figure.add_subplot()
    styles = bench.styles or ()
    for index, name in enumerate(bench.line_names):
        values, low, high = ([row[index][part] for row in results] for part in range(3))
        colour, dashes = styles[index] if index < len(styles) else (None, None)
        (line,) = axes.plot(xs, values, label=name, color=colour, linestyle=dashes)
        band = [(x, a, b) for x, a, b in zip(xs, low, high, strict=True) if None not in (a, b)]
        if band:
            axes.fill_between(*zip(*band, strict=True), alpha=0.15, color=line.get_color())
    axes.set(title=bench.plot_name, xlabel=bench.xlabel or bench.x_names[0], ylabel=bench.ylabel)
    if bench.x_log:
        axes.set_xscale("log")
    if bench.y_log:
        axes.set_yscale("log")
    axes.legend()
    if path:
        figure.savefig(path)
    if pyplot:
        pyplot.show()


def perf_report(
    benchmarks: Benchmark | Sequence[Benchmark],
) -> Callable[[Callable[..., Any]], Mark]:
    """Decorate a function that measures one point. Its `run` method then measures them all."""
    return lambda fn: Mark(fn, benchmarks)
