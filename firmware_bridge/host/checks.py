"""Named checks that pass or fail, and the JUnit XML that CI servers read."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

from ...runtime.errors import InputError
from ...runtime.files import StrPath, write_atomically

_SUITES = '<testsuites name="hdedge"'


@dataclass(frozen=True)
class Check:
    """One finding of `doctor` or `hil`."""

    name: str
    passed: bool
    detail: str  # for a failure, the cause and the remedy
    optional: bool = False  # a failure only means that some feature is not available, or is a warning

    def __str__(self) -> str:
        failure = "--" if self.optional else "FAIL"
        return f"{'ok' if self.passed else failure:<4}  {self.name:<12}  {self.detail}"


def check_can_write_junit(path: StrPath) -> None:
    """An earlier report of hdedge's may be replaced, and nothing else."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"The folder of {path} does not exist. Make it first.")
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_SUITES)) not in (_SUITES.encode(), b""):
                raise InputError(f"{path} exists, and is not a report of hdedge's. Write to another file.")


def write_junit(path: StrPath, suite: str, checks: Sequence[Check]) -> None:
    check_can_write_junit(path)
    counts = {"tests": str(len(checks)), "failures": str(sum(not check.passed for check in checks))}
    root = ElementTree.Element("testsuites", {"name": "hdedge", **counts})
    cases = ElementTree.SubElement(root, "testsuite", {"name": suite, **counts})
    for check in checks:
        case = ElementTree.SubElement(cases, "testcase", classname=suite, name=check.name)
        detail = "".join(character if character.isprintable() else " " for character in check.detail)
        if not check.passed:
            ElementTree.SubElement(case, "failure", message=detail)
        ElementTree.SubElement(case, "system-out").text = detail
    ElementTree.indent(root)
    write_atomically(Path(path), ElementTree.tostring(root, encoding="unicode") + "\n")
