"""Replace a board's policy until its next reset, without flashing."""

import warnings

from ...runtime.control.limit import stored_limit
from ...runtime.errors import CheckError, InputError
from ...runtime.files import StrPath
from ...runtime.policy import Policy, load_policy
from ..link import Link
from ..wire.protocol import NUMBER, Message
from .gate_check import check_gate

_MAX_PIECE_BYTES = 44  # its frame then fits in the 64 bytes that most Arduino cores buffer


def require_own_policy(link: Link) -> None:
    if not link.greeting.runs_policy:
        raise InputError(f"The board on {link.port} has no policy. Flash the policy_on_board firmware.")


def set_point_problem(link: Link, policy: Policy) -> str | None:
    """Why the firmware of a board with a policy cannot steer this one, if it cannot."""
    if tuple(link.set_points) == policy.interface.set_points:
        return None
    names = ", ".join(each.name for each in link.set_points)
    found = f"is built for other set-points ({names})" if names else "takes no set-points"
    return f"its firmware {found}. Flash the project that was exported with this policy"


def require_same_set_points(link: Link, policy: Policy) -> None:
    if problem := set_point_problem(link, policy):
        raise InputError(f"The board on {link.port} cannot run this policy: {problem}.")


def require_running(link: Link, policy: Policy, remedy: str) -> None:
    """Refuses a board that does not run this very policy."""
    require_own_policy(link)
    require_same_set_points(link, policy)
    if link.greeting.policy_checksum != policy.checksum:
        raise InputError(
            f"The board on {link.port} has the policy {link.greeting.policy_checksum:08x}, not {policy.checksum:08x}. "
            f"Flash this one, or {remedy}."
        )


def send_policy(link: Link, data: bytes) -> None:
    """The board checks the file and runs its known-answer test. If either fails, it uses its flashed policy."""
    size = max(min(link.greeting.largest_payload - NUMBER.size, _MAX_PIECE_BYTES), 1)
    for at in range(0, len(data), size):
        link.request(Message.UPLOAD, NUMBER.pack(at) + data[at : at + size])
    link.request(Message.ACTIVATE, NUMBER.pack(len(data)))
    link.refresh_greeting()


def upload_over(link: Link, policy: Policy) -> None:
    require_own_policy(link)
    require_same_set_points(link, policy)
    limit = stored_limit(policy)
    if limit is not None and limit < 1:
        warnings.warn(
            f"This policy was adapted under --limit {limit:g}, which a board does not keep. Narrow the motors' bounds "
            "in its robot file before you arm it.",
            stacklevel=1,
        )
    needed = len(policy.data) + 2 * policy.model.work_size
    available = link.greeting.policy_ram_bytes
    if needed > available:
        raise CheckError(
            f"The policy needs {needed:,} bytes of RAM, and the board on {link.port} keeps {available:,} for it. "
            "Flash it instead, or build the firmware with a larger HDE_POLICY_RAM_BYTES."
        )
    send_policy(link, policy.data)
    if link.greeting.policy_checksum != policy.checksum:
        raise CheckError(f"The board on {link.port} reports another policy than was uploaded. Upload it again.")


def upload_policy(policy: Policy | StrPath, port: str, *, baud: int | None = None, force: bool = False) -> None:
    """Put `policy` in the RAM of the board on `port`, which must not be armed. `force` accepts a failed gate."""
    policy = policy if isinstance(policy, Policy) else load_policy(policy)
    check_gate(policy, force)
    with Link(port, policy.interface, baud=baud) as link:
        upload_over(link, policy)
