"""Running a check so that, however it ends, there is a finding."""

import asyncio
import logging
from collections.abc import Awaitable

from bcrew_adapters.findings import Finding
from bcrew_engine.errors import BcrewError
from bcrew_engine.tasks import cancel

log = logging.getLogger(__name__)

LIMIT_S = 45


def failure(error: BcrewError) -> Finding:
    return Finding("failure", error.code, error.facts)


async def contained(
    what: str, check: Awaitable[list[Finding]], limit_s: float | None = LIMIT_S
) -> list[Finding]:
    task = asyncio.ensure_future(check)
    try:
        if not (await asyncio.wait([task], timeout=limit_s))[0]:
            return [Finding("failure", "doctor.too_slow", {"what": what, "limit_s": limit_s})]
        return task.result()
    except BcrewError as error:
        return [failure(error)]
    except Exception as error:
        log.exception("The check of %s failed.", what)
        return [Finding("failure", "doctor.crashed", {"what": what, "error": type(error).__name__})]
    finally:
        await cancel(task)
