"""Let only those at a web app who have its token."""

import secrets

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from simtune.store.files import digest

_REFUSAL = "Open the address that `simtune ui` printed, with its token.\n"


class Guard:
    """A browser brings it in its first address and then in a cookie, and a script in a header."""

    def __init__(self, app: ASGIApp, token: str) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._answer(HTTPConnection(scope))(scope, receive, send)

    def _answer(self, request: HTTPConnection) -> ASGIApp:
        # Browsers share cookies between the ports of a host.
        cookie = f"simtune-{digest(request.headers.get('host', ''))[:8]}"
        if request.scope["path"] == "/" and self._fits(request.query_params.get("token")):
            # This takes the token out of the address bar, and keeps what follows the `#`.
            onward = RedirectResponse("./")
            onward.set_cookie(cookie, self._token, httponly=True, samesite="lax")
            return onward
        header = request.headers.get("authorization", "").removeprefix("Bearer ")
        if self._fits(header) or self._fits(request.cookies.get(cookie)):
            return self._app
        return PlainTextResponse(_REFUSAL, 403)

    def _fits(self, given: str | None) -> bool:
        return secrets.compare_digest((given or "").encode(), self._token.encode())
