"""The markup of a report. All text is escaped unless it is `Html`."""

import html
import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ...runtime.errors import InputError
from ..plots import printable

# A page that starts so is a report, and may be replaced.
SIGNATURE = '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="hdedge">'
MAX_FACTS = 200

_STYLE = """
:root { color-scheme: light; --ink: #1d2530; --soft: #59636f; --line: #dfe3e8; }
* { box-sizing: border-box; }
body { margin: 0; background: #f4f6f8; color: var(--ink); font: 15px/1.5 system-ui, sans-serif; }
main { max-width: 1080px; margin: auto; padding: 28px 16px 48px; }
h1 { margin: 0; font-size: 26px; line-height: 1.25; }
h2 { margin: 0 0 6px; font-size: 18px; }
h1, p, dt, dd, figcaption, code { overflow-wrap: anywhere; }
p { margin: 6px 0 10px; color: var(--soft); max-width: 80ch; }
code { padding: 2px 5px; border-radius: 4px; background: #eef1f4; color: var(--ink); font-size: 13px; }
section, .tile { background: #fff; border: 1px solid var(--line); border-radius: 8px; }
section { padding: 16px 18px; min-width: 0; }
.sections, .tiles, .columns, .charts { display: grid; gap: 14px; }
.sections { grid-template-columns: repeat(2, minmax(0, 1fr)); }
.wide { grid-column: 1 / -1; }
.tiles { grid-template-columns: repeat(auto-fill, minmax(150px, 1fr)); margin: 16px 0 14px; }
.tile { padding: 10px 14px; color: var(--soft); font-size: 13px; }
.tile b { display: block; color: var(--ink); font-size: 22px; line-height: 1.3; }
.good, .tile.good b { color: #00714f; }
.bad, .tile.bad b { color: #b3400a; }
.caution, .tile.caution b { color: #8a5a00; }
p.caution { padding-left: 10px; border-left: 3px solid #e69f00; }
.columns { grid-template-columns: repeat(auto-fit, minmax(min(400px, 100%), 1fr)); gap: 8px 36px; }
.charts { grid-template-columns: repeat(auto-fill, minmax(min(210px, 100%), 1fr)); }
.charts svg { max-width: 330px; }
figure { margin: 0; }
figcaption { font-size: 14px; font-weight: 600; }
svg { display: block; width: 100%; max-width: 540px; height: auto; }
.scroll { overflow: auto; max-height: 640px; }
table { width: 100%; border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 4px 12px 4px 0; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
th { position: sticky; top: 0; background: #fff; color: var(--soft); font-weight: 600; }
dl { display: grid; grid-template-columns: fit-content(45%) 1fr; align-content: start; gap: 3px 18px; margin: 6px 0; }
dl, summary { font-size: 14px; }
dt { color: var(--soft); }
dd, dd dl, dl:empty { margin: 0; }
summary { margin-top: 8px; cursor: pointer; color: var(--soft); }
@media (max-width: 800px) { .sections { grid-template-columns: minmax(0, 1fr); } section { padding: 14px 12px; } }
@media print { body { background: none; } figure, .tile { break-inside: avoid; } .scroll { max-height: none; } }
"""


class Html(str):
    """Markup that is safe as it is."""


def tag(name: str, *children: object, kind: str = "") -> Html:
    """An element of the class `kind`."""
    content = "".join(child if isinstance(child, Html) else html.escape(printable(str(child))) for child in children)
    attributes = f' class="{kind}"' if kind else ""
    return Html(f"<{name}{attributes}>{content}</{name}>")


def figure(svg: str, caption: str = "") -> Html:
    return tag("figure", tag("figcaption", caption) if caption else "", Html(svg))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Html:
    body = (tag("tr", *(tag("td", cell) for cell in row)) for row in rows)
    return tag("div", tag("table", tag("tr", *(tag("th", cell) for cell in header)), *body), kind="scroll")


def _one_line(value: Any) -> str:
    if isinstance(value, dict) and value:
        return ", ".join(f"{key} {_one_line(item)}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _shown(value: Any, depth: int) -> object:
    if isinstance(value, dict) and value and depth < 2:
        return facts(value, depth + 1)
    if isinstance(value, list) and value and all(isinstance(item, dict) for item in value):
        return tag("div", *(tag("div", _one_line(item)) for item in value[:MAX_FACTS]))
    return _one_line(value)


def facts(values: Mapping[str, Any], depth: int = 0) -> Html:
    """Names beside any JSON values."""
    entries = []
    for name, value in list(values.items())[:MAX_FACTS]:
        entries += [tag("dt", name), tag("dd", _shown(value, depth))]
    return tag("dl", *entries)


def tile(label: str, value: str, detail: str, kind: str = "") -> Html:
    return tag("div", label, tag("b", value), detail, kind=f"tile {kind}".strip())


def page(title: str, *body: Html) -> str:
    head = (
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">"
    )
    content = tag("body", tag("main", *body))
    return f"{SIGNATURE}{head}{tag('title', title)}<style>{_STYLE}</style></head>\n{content}</html>\n"


def check_destination(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            if file.read(len(SIGNATURE)) == SIGNATURE.encode():
                return
    if path.exists() or path.is_symlink():
        raise InputError(f"{path} exists and is not an hdedge report, so it was left alone. Choose another --out.")
