"""Who typed sudo, and so should own what root makes for them."""

import os


def sudo_user() -> tuple[int, int] | None:
    """Their user and group."""
    user, group = os.environ.get("SUDO_UID", ""), os.environ.get("SUDO_GID", "")
    return (int(user), int(group)) if user.isdecimal() and group.isdecimal() else None
