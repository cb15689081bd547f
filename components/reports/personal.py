"""The parts of a page that may name a user. Comments mark them, so that `forget` can cut them out later.

Users' text is escaped, so it cannot forge a mark.
"""

import re
from collections.abc import Callable
from urllib.parse import quote, unquote

from markupsafe import Markup

_ANYONE = "*"
_PART = re.compile(r"<!--personal:([^>]*)-->.*?<!--/personal-->", re.DOTALL)


def personal(user: str | None = None, *, caller: Callable[[], str]) -> Markup:
    """For Jinja's `call`. Without a user, the part quotes rows that could be anyone's."""
    owner = _ANYONE if user is None else quote(user, safe="")
    return Markup("<!--personal:{}-->{}<!--/personal-->").format(owner, caller())


def erase_from_page(page: str, forgotten: Callable[[str], bool]) -> str:
    def kept(part: re.Match[str]) -> str:
        return '<i class="note">Erased.</i>' if part[1] == _ANYONE or forgotten(unquote(part[1])) else part[0]

    return _PART.sub(kept, page)
