"""Writes the tables for a terminal and as Markdown."""

from dataclasses import replace

from . import interfacing, sweeps
from .results import Results
from .tables import BEST_MARK, Table, failure_table, setting_table, suite_tables, target_table

LEGEND = f"{BEST_MARK} marks the best peer."


def aligned(table: Table, lines: list[list[str]]) -> list[list[str]]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return [
        [
            cell.rjust(width) if table.numeric and index > 0 else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(line, widths, strict=True))
        ]
        for line in lines
    ]


def terminal_table(table: Table) -> str:
    lines = ["  ".join(line).rstrip() for line in aligned(table, [table.header, *table.lines])]
    return "\n".join([f"== {table.title}", table.caption, *lines])


def markdown_cell(cell: str) -> str:
    if cell.startswith(BEST_MARK):
        return f"**{cell.removeprefix(BEST_MARK)}**"
    return cell.replace("|", r"\|")


def markdown_table(table: Table) -> str:
    rule = ["---", *["--:" if table.numeric else "---"] * (len(table.header) - 1)]
    body = [[markdown_cell(cell) for cell in line] for line in table.lines]
    lines = [f"| {' | '.join(line)} |" for line in aligned(table, [table.header, rule, *body])]
    legend = " The best peer is in bold." if table.numeric and table.marks_best else ""
    return "\n".join([f"## {table.title}", "", table.caption + legend, "", *lines])


def figure_tables(results: Results) -> list[Table]:
    return [
        *suite_tables(results),
        interfacing.table(results),
        *sweeps.tables(results),
        failure_table(results),
    ]


def result_tables(results: Results) -> list[Table]:
    """Every table that has something to show."""
    tables = [
        *figure_tables(results),
        *(
            replace(table, title=f"{table.title}, without huge pages")
            for table in figure_tables(results.without_huge_pages())
        ),
        target_table(results),
    ]
    return [table for table in tables if table.lines]


def terminal(results: Results) -> str:
    return "\n\n".join([*map(terminal_table, result_tables(results)), LEGEND])


def markdown(results: Results) -> str:
    # A reader wants the verdicts first; in a terminal they come last, where they stay in view.
    tables = sorted(result_tables(results), key=lambda table: table.numeric)
    return "\n\n".join(map(markdown_table, [*tables, setting_table(results.setting)])) + "\n"
