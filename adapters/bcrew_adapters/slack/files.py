"""Putting a file in a thread.

The SDK's one-call upload cannot say which of its three steps failed, and only some are worth
waiting for: a debate must not stall behind a firewall that will never let the bytes through.
"""

from aiohttp import ClientError

from bcrew_adapters.chat.surface import Attachment
from bcrew_adapters.slack.client import Client
from bcrew_adapters.slack.failures import Refused, call, in_thread
from bcrew_adapters.slack.markup import escape
from bcrew_adapters.slack.scopes import lack_of
from bcrew_engine.errors import PostRejected
from bcrew_engine.types import Thread


async def upload(client: Client, thread: Thread, file: Attachment) -> str:
    try:
        return await _upload(client, thread, escape(file.name), file.text.encode(errors="replace"))
    except Refused as refusal:
        if refusal.may_pass:
            raise
        if refusal.reason == "missing_scope":
            raise PostRejected(lack_of("files:write")) from None
        raise PostRejected("slack.file_refused", reason=refusal.reason) from None


async def _upload(client: Client, thread: Thread, name: str, content: bytes) -> str:
    slot = await call(client.files_getUploadURLExternal(filename=name, length=len(content)))
    try:
        await client.send_bytes(slot["upload_url"], content)
    except (ClientError, TimeoutError):
        raise PostRejected("slack.upload_failed") from None
    await in_thread(
        client.files_completeUploadExternal(
            files=[{"id": slot["file_id"], "title": name}],
            channel_id=thread.channel,
            thread_ts=thread.id,
        )
    )
    return str(slot["file_id"])
