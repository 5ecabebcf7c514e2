"""Putting a whole post or file in a thread, or saying there why it is missing."""

from dataclasses import dataclass

from bcrew.presenter import Presenter
from bcrew.wording import word
from bcrew_adapters.chat.surface import Attachment, Post, Surface
from bcrew_engine.errors import PostRejected, Unavailable
from bcrew_engine.values import Thread


@dataclass(frozen=True)
class Publisher:
    surface: Surface
    thread: Thread
    presenter: Presenter

    async def publish(self, post: Post, begun: tuple[str, ...] = ()) -> tuple[str, ...]:
        """`begun` are the posts that show it unfinished. Return the ids of all its posts."""
        try:
            return await self._put(post, begun)
        except PostRejected as error:
            # Sending it again would hold up the debate for ever.
            await self.withdraw(begun)
            text = word("chat.rejected", problem=self.presenter.error(error))
            return await self._put(Post(f"{post.key}x", text, buttons=post.buttons))

    async def attach(self, key: str, file: Attachment) -> None:
        try:
            await self.surface.attach(self.thread, key, file)
        except Unavailable as error:
            text = word("chat.not_attached", problem=self.presenter.error(error))
            await self.publish(Post(f"{key}x", text))

    async def withdraw(self, post_ids: tuple[str, ...]) -> None:
        for post_id in post_ids:
            await self.surface.delete(self.thread, post_id)

    async def _put(self, post: Post, begun: tuple[str, ...] = ()) -> tuple[str, ...]:
        parts = self.surface.fit(post)
        for post_id, part in zip(begun, parts, strict=False):
            await self.surface.edit(self.thread, post_id, part)
        sent = [await self.surface.send(self.thread, part) for part in parts[len(begun) :]]
        return (*begun, *sent)
