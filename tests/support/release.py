"""The release's own code, from git, as a peer of today's."""

import subprocess
import sys
from pathlib import Path

from .boards import require

RELEASE = "d315bb1"
_FOLDERS = ("runtime", "sim", "firmware_bridge", "train", "export", "workflows", "cli")


def unpack_release(folder):
    """Returns a Python command that imports the release, with no C extension. Add a script and its arguments."""
    archive = ["git", "-C", Path(__file__).parents[2], "archive", "--prefix=hdedge/", RELEASE, *_FOLDERS]
    done = subprocess.run(archive, capture_output=True)
    require(done.returncode and f"This clone lacks the release, {RELEASE}. Run: git fetch --unshallow")
    subprocess.run(["tar", "-x", "-C", folder], input=done.stdout, check=True)
    (folder / "hdedge/__init__.py").touch()  # so that it hides the installed package whole
    (folder / "hdedge/runtime/_kernel.py").write_text("raise ImportError")
    return [sys.executable, "-c", f"import sys; sys.path.insert(0, {str(folder)!r}); exec(sys.argv.pop(1))"]
