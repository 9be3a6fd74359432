"""Titled tables, and their files."""

from pathlib import Path
from typing import Any, TypeAlias

from swarmfit._output import replacing, write_json
from swarmfit._tables import as_table

Rows: TypeAlias = list[dict[str, Any]]
Tables: TypeAlias = dict[str, Rows]


def as_markdown(tables: Tables) -> str:
    return "\n\n".join(f"## {title}\n\n{as_table(rows)}" for title, rows in tables.items() if rows)


def save_tables(folder: Path, tables: Tables) -> None:
    write_json(folder / "tables.json", tables)
    with replacing(folder / "tables.md") as draft:
        draft.write_text(f"{as_markdown(tables)}\n", "utf-8")
