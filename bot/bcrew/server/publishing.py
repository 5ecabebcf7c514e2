"""Putting one whole post, and perhaps its file, in a thread, or saying there why it is missing."""

from collections.abc import Awaitable, Iterable, Sequence

from bcrew.i18n import tr
from bcrew.presenter import Presenter
from bcrew.server.trail import Posted
from bcrew_adapters.chat.surface import Attachment, Found, Post, Surface
from bcrew_engine.errors import PostRejected
from bcrew_engine.types import Thread


class PostWriter:
    def __init__(
        self,
        surface: Surface,
        thread: Thread,
        presenter: Presenter,
        posted: Posted,
        found: Sequence[Found] = (),
    ) -> None:
        """`found` may hold what an earlier try sent. That is adopted, not sent again."""
        self._surface = surface
        self._thread = thread
        self._presenter = presenter
        self._posted = posted
        self._found = found
        self._adoptable = list(found)
        self._parts: list[Post | Attachment] = []

    async def publish(self, post: Post, begun: tuple[str, ...] = ()) -> None:
        """`begun` are the posts that show it unfinished."""
        try:
            await self._put(post, begun)
        except PostRejected as error:
            # Sending it again would hold up the debate for ever.
            await self.withdraw(begun)
            text = tr("chat.rejected", problem=self._presenter.error(error))
            await self._put(Post(f"{post.key}x", text, buttons=post.buttons))

    async def attach(self, key: str, file: Attachment) -> None:
        try:
            if self._adopt(file):
                self._parts.append(file)
            else:
                await self._send(file, self._surface.attach(self._thread, key, file))
        except PostRejected as error:
            text = tr("chat.not_attached", problem=self._presenter.error(error))
            await self.publish(Post(f"{key}x", text))

    async def withdraw(self, post_ids: Iterable[str]) -> None:
        for post_id in post_ids:
            await self._surface.delete(self._thread, post_id)

    def strays(self) -> list[str]:
        """Of the posts found: unfinished speeches, and second copies of what has been published."""
        return [
            post.id
            for post in self._found
            if post.id not in self._posted.ids
            and (post.is_speech or any(map(post.shows, self._parts)))
        ]

    async def _put(self, post: Post, begun: tuple[str, ...] = ()) -> None:
        parts = self._surface.fit(post)
        self._parts += parts
        for post_id, part in zip(begun, parts, strict=False):
            self._posted.ids.append(await self._surface.edit(self._thread, post_id, part))
        for part in parts[len(begun) :]:
            if not self._adopt(part):
                await self._send(part, self._surface.send(self._thread, part))

    async def _send(self, item: Post | Attachment, sending: Awaitable[str]) -> None:
        self._posted.unanswered = item
        self._posted.ids.append(await sending)
        self._posted.unanswered = None
        self._adoptable = []  # Anything older would now be out of order.

    def _adopt(self, wanted: Post | Attachment) -> bool:
        for index, post in enumerate(self._adoptable):
            if post.shows(wanted):
                self._posted.ids.append(post.id)
                del self._adoptable[: index + 1]
                return True
        return False
