"""Wait out an S3 server's passing errors."""

import itertools
import logging
import math
import random
import re
import time
from collections.abc import Callable
from typing import TypeVar

_PATIENCE, _PATIENCE_FOR_SILENCE, _LONGEST_PAUSE = 300.0, 5.0, 20.0
_SECONDS_BEFORE_NOTICE = 10.0
# pyarrow tells errors apart by their text alone.
_BUSY = re.compile(
    r"AWS Error (SLOW_DOWN|SERVICE_UNAVAILABLE|INTERNAL_FAILURE|THROTTLING|REQUEST_TIMEOUT) "
    r"|\(HTTP status (408|429|500|502|503|504)\)"
)
_SILENT = "AWS Error NETWORK_CONNECTION"
T = TypeVar("T")


class Retries:
    """For all of this process's requests to one server."""

    def __init__(self, server: str) -> None:
        self._server, self._has_answered = server, False
        self._gave_up = self._told = -math.inf

    def call(self, request: Callable[[], T]) -> T:
        """Raises the last error of a request that keeps failing. It must be safe to repeat."""
        began = time.monotonic()
        for failures in itertools.count():
            try:
                result = request()
                break
            except OSError as error:
                self._has_answered |= _SILENT not in str(error)
                self._pause(error, failures, began)
        self._has_answered, self._gave_up = True, -math.inf
        return result

    def _pause(self, error: OSError, failures: int, began: float) -> None:
        if not (_BUSY.search(str(error)) or _SILENT in str(error)):
            raise error
        now = time.monotonic()
        # A server that has never answered is more likely mistyped than down.
        patience = _PATIENCE if self._has_answered else _PATIENCE_FOR_SILENCE
        # The tidying after one request has given up must not wait as long for each of its own.
        if now - self._gave_up < _LONGEST_PAUSE:
            raise error
        if (left := began + patience - now) <= 0:
            self._gave_up = now
            raise error
        if now - began > _SECONDS_BEFORE_NOTICE and now - self._told > _PATIENCE:
            self._told = now
            logging.getLogger(__name__).warning(
                "warning: %s is busy or out of reach; trying again for up to %g minutes",
                *(self._server, _PATIENCE / 60),
            )
        # Its own generator, since a training's draws must not depend on the network.
        share = random.SystemRandom().uniform(0.5, 1)
        time.sleep(min(left, share * min(_LONGEST_PAUSE, 2.0 ** min(failures - 2, 8))))
