"""One self-contained HTML page about a run or a bundle."""

import warnings
from dataclasses import dataclass
from pathlib import Path

from ...runtime.errors import InputError
from ...runtime.files import StrPath, write_atomically
from .markup import check_destination, page, tag
from .sections import NoData, Sections
from .subject import find_subject

DEFAULT_PAGE = "report.html"
# Each part's key in `ReportResult.missing`, its heading, and what makes its content.
_PARTS = (
    ("learning", "Learning", Sections.learning),
    ("sizes", "Return against size", Sections.sizes),
    ("latency", "Latency", Sections.latency),
    ("stress", "Stress", Sections.stress),
    ("interface", "Interface", Sections.interface),
    ("gate", "Gate", Sections.gate),
    ("details", "Details", Sections.details),
)
_WIDE_PARTS = ("learning", "stress", "interface")
_TILES = ("gate", "return", "sizes", "stress", "latency", "learning")


@dataclass(frozen=True)
class ReportResult:
    """The page that was written, and what it is about."""

    report: Path
    run: Path | None
    bundle: Path | None
    missing: list[str]  # the parts that had no data


def report(source: StrPath, *, out: StrPath | None = None, log: StrPath | None = None) -> ReportResult:
    """Write the page of the run or bundle `source` to `out`, by default report.html in that folder.

    `log` is a CSV file from `hdedge run --log`, whose loop times take the place of timing the policy here.
    """
    subject = find_subject(Path(source))
    path = Path(out) if out else subject.folder / DEFAULT_PAGE
    check_destination(path)
    sections = Sections(subject, Path(log) if log else None)
    parts = []
    missing = []
    for key, heading, make_content in _PARTS:
        try:
            content = make_content(sections)
        except NoData as absent:
            content = [tag("p", f"{absent} Run ", tag("code", absent.command))]
            missing.append(key)
        except InputError as error:  # one damaged file does not cost the whole page
            warnings.warn(f"{error} The page goes without its part '{heading}'.", stacklevel=2)
            content = [tag("p", error, kind="bad")]
            missing.append(key)
        parts.append(tag("section", tag("h2", heading), *content, kind="wide" if key in _WIDE_PARTS else ""))

    bundle = subject.policy_file.parent if subject.policy_file else None
    title = " / ".join(dict.fromkeys(folder.resolve().name for folder in (subject.run, bundle) if folder))
    tiles = tag("div", *(sections.tiles[key] for key in _TILES if key in sections.tiles), kind="tiles")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, page(f"{title}: hdedge", tag("h1", title), tiles, tag("div", *parts, kind="sections")))
    return ReportResult(report=path, run=subject.run, bundle=bundle, missing=missing)
