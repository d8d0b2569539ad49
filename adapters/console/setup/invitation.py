"""The one-time link with which the first person at a site makes an account."""

import asyncio
import hmac
import secrets

from dryframe.adapters.console.rendering import url


class Invitation:
    """The key of the link. It is kept only in memory, so each start of the server has a new one."""

    def __init__(self) -> None:
        self._key = secrets.token_urlsafe(24)
        self.used = False
        self.lock = asyncio.Lock()  # held while an account is made, so that two tabs make only one

    @property
    def path(self) -> str:
        """The link, without the server's address."""
        return url("/welcome", key=self._key)

    def admits(self, key: str) -> bool:
        """Whether `key` is the link's, and has not been used."""
        return hmac.compare_digest(key.encode(errors="replace"), self._key.encode()) and not self.used
