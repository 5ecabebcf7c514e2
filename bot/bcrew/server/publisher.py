"""Posts a debate's speeches, notices, answer and record in its thread, each exactly once."""

import asyncio
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from bcrew.commands.router import exported
from bcrew.export.digest import digest, headline
from bcrew.i18n import tr
from bcrew.presenter import Presenter, response_text
from bcrew.server.live_posts import ButtonPosts, Edits, StatusPost, status_text
from bcrew.server.posts import key_for, post_for, speech_post
from bcrew.server.reconcile import Reconciler, SentPosts, next_to_show
from bcrew_adapters.chat.platform import Attachment, FoundPost, Platform, Post
from bcrew_adapters.chat.streaming import StreamingPost
from bcrew_engine.debate import events as e
from bcrew_engine.debate.event_log import EventLog
from bcrew_engine.debate.state import (
    Debate,
    Outgoing,
    RecordOutdated,
    Retraction,
    Speech,
    Verdict,
)
from bcrew_engine.errors import Fenced, PostRejected, ThreadGone, Unavailable
from bcrew_engine.types import Thread

_STILL_WRITING = " …"
_RESPONSES_BEFORE_SKIPPING = 5
_FIRST_POST_WAITS_S = (0, 1, 2, 4)


class ThreadPublisher:
    """Implements the engine's `Publisher` for one run of a debate.

    On a platform that streams, a speech starts as a preview: one post that is edited as the text
    grows.
    """

    def __init__(
        self,
        platform: Platform,
        reconciler: Reconciler,
        event_log: EventLog,
    ) -> None:
        self.streams = platform.streams
        self._platform = platform
        self._reconciler = reconciler
        self._thread = reconciler.thread
        self._event_log = event_log
        self._presenter = Presenter("chat")
        self._streaming: StreamingPost | None = None
        self._edits = Edits(platform, self._thread)
        self._status = StatusPost(self._edits, event_log.debate)
        self._buttons = ButtonPosts(self._edits, event_log)
        self._sent, self._response = SentPosts(), SentPosts()
        self._also_answered: set[int] = set()
        """Responses in a long queue that repeat one which has been posted since they came."""
        # A runner that stops normally leaves nothing to post. If something is left, the last runner
        # may have posted part of it.
        self._in_doubt = next_to_show(event_log.debate)

    async def wait(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def begin(self, debate: Debate, speech: Speech) -> tuple[str, ...]:
        self._buttons.follow(debate)
        post = speech_post(debate, speech)
        preview = self._preview(post, speech.text)
        self._sent = SentPosts(speech.position, unconfirmed=preview)
        try:
            post_id = await self._platform.send(self._thread, preview)
        except (ThreadGone, Unavailable):
            # Let the speech finish without a preview; `show` will post it or raise. If we raised
            # here, every retry would pay for the same speech again.
            self._in_doubt = speech.position
            return ()
        self._sent = SentPosts(speech.position, [post_id])
        self._streaming = StreamingPost(
            partial(self._edit_preview, post_id, post),
            has_capacity=partial(self._platform.has_capacity, self._thread),
        )
        return (post_id,)

    def extend(self, text: str) -> None:
        if self._streaming:
            self._streaming.update(text)

    async def show(self, debate: Debate, outgoing: Outgoing) -> tuple[str, ...]:
        if isinstance(outgoing.news, e.CommandAnswered):
            return await self._respond(debate, outgoing.position, outgoing.news)
        await self._stop_streaming()
        self._status.follow(debate, outgoing.news)
        self._buttons.follow(debate, outgoing.news)
        if isinstance(outgoing.news, e.HumanReplied | e.TalkRanOut | e.VoteCast | e.ButtonPressed):
            return ()
        try:
            await self._show(debate, outgoing)
        except ThreadGone:
            self._in_doubt = outgoing.position  # Some of its parts may be there when it reopens.
            raise
        return tuple(self._sent.ids)

    def unrecorded(self, debate: Debate) -> list[SentPosts]:
        """Return the posts that we sent last, unless `debate` has recorded them as shown."""
        due = {next_to_show(debate), *(it.position for it in debate.responses)}
        return [it for it in (self._sent, self._response) if it.position and it.position in due]

    async def aclose(self) -> None:
        await self._stop_streaming()
        await self._edits.aclose()
        with suppress(Unavailable, Fenced):
            await self._event_log.flush()  # The edits have queued events.

    async def _stop_streaming(self) -> None:
        streaming, self._streaming = self._streaming, None
        if streaming:
            await streaming.close()

    async def _respond(
        self, debate: Debate, position: int, response: e.CommandAnswered
    ) -> tuple[str, ...]:
        if position in self._also_answered:
            return ()  # Other debates need the channel more than this one needs a repeat.
        found: list[FoundPost] = []
        if await self._reconciler.was_tried(position):
            found = await self._reconciler.unrecorded_posts()
            await self._event_log.append()  # Raises `Fenced` if they may be a newer runner's.
        self._response = sent = SentPosts(position, item_type=e.CommandAnswered)
        notices = [it for it in found if not it.is_speech]
        writer = PostWriter(self._platform, self._thread, self._presenter, sent, notices)
        key = key_for(debate, position)
        if text := response_text(response):
            await writer.post(Post(key, text))
        if response.export:
            await writer.attach(f"{key}f", await exported(debate, "-export"))
        await writer.delete(writer.leftovers())
        same = {"message_id": response.message_id, "at": response.at}
        self._also_answered |= {
            it.position
            for it in debate.responses[_RESPONSES_BEFORE_SKIPPING:]
            if isinstance(it.news, e.CommandAnswered)
            and it.news.model_copy(update=same) == response
        }
        return tuple(sent.ids)

    async def _show(self, debate: Debate, outgoing: Outgoing) -> None:
        position, news = outgoing.position, outgoing.news
        speech = news.speech if isinstance(news, Retraction) else news
        previews = speech.post_ids if isinstance(speech, Speech) else ()
        # Never edit another runner's preview. If that runner is only frozen, a late edit of its own
        # could overwrite ours.
        to_edit = previews if self._sent.position == position else ()
        found: list[FoundPost] = []
        if position == self._in_doubt or previews != to_edit:
            found = await self._reconciler.unrecorded_posts()
            # Raises `Fenced` if these posts may be a newer runner's.
            await self._event_log.append()
        self._sent = sent = SentPosts(position, item_type=type(speech))
        writer = PostWriter(self._platform, self._thread, self._presenter, sent, found)
        if isinstance(news, Verdict):
            await self._post_record(debate, news, key_for(debate, position), writer)
        elif isinstance(news, e.StageBegan):
            await self._post_status(debate, news.stage, key_for(debate, position), writer)
        elif post := post_for(debate, outgoing):
            await writer.post(post, to_edit)
        stale = previews if isinstance(news, Retraction) or not to_edit else ()
        await writer.delete({*stale, *writer.leftovers()}.difference(sent.ids))
        if isinstance(news, Speech) and news.kind == "answer":
            await self._update_first_post(debate, attempts=1)  # The verdict tries again.
        elif isinstance(news, e.OutcomeDecided | RecordOutdated):
            await self._update_first_post(debate)

    async def _post_status(
        self, debate: Debate, stage: e.AnswerStage, key: str, writer: "PostWriter"
    ) -> None:
        """Only an ending's first stage makes a post. `StatusPost` edits the others into it."""
        post = Post(key, status_text(debate, stage))
        if not debate.ending.stage:  # A human has steered since.
            writer.withdraw(post)
        elif not debate.ending.status_post_ids:
            await writer.post(post)
            self._status.posted(stage, tuple(self._sent.ids))

    async def _post_record(
        self, debate: Debate, verdict: Verdict, key: str, writer: "PostWriter"
    ) -> None:
        await writer.post(Post(key, digest(debate, verdict)))
        if not verdict.weighed and (debate.turns_taken or debate.decision or debate.answer):
            await self._event_log.append()  # Raises `Fenced` if we lost the claim while posting.
            await writer.attach(f"{key}f", await exported(debate))
        await self._update_first_post(debate, verdict)

    async def _update_first_post(
        self, debate: Debate, verdict: Verdict | None = None, attempts: int = 4
    ) -> None:
        """The outcome is in the thread already, so in the end this may fail."""
        for wait_s in _FIRST_POST_WAITS_S[:attempts]:
            await asyncio.sleep(wait_s)
            await self._event_log.append()  # A fenced runner must not overwrite a newer outcome.
            with suppress(Unavailable):
                await self._edit_first_post(debate.opened, headline(debate, verdict))
                return

    async def _edit_first_post(self, opened: e.DebateOpened, text: str) -> None:
        if not opened.called_by:
            await self._platform.update_first_post(opened, text)
            return
        # The thread hangs from a person's message, so the bot's first post is inside it.
        with suppress(PostRejected):
            post = self._platform.fit(Post("first", text))[0]
            await self._platform.edit(self._thread, opened.first_post_id, post)

    def _preview(self, post: Post, text: str) -> Post:
        """Return as much of an unfinished speech as fits in one post.

        It has a key of its own. Otherwise Discord would drop the finished speech as a duplicate.
        """
        preview = replace(post, key=f"{post.key}~", text=text + _STILL_WRITING, footnote="")
        return self._platform.fit(preview)[0]

    async def _edit_preview(self, post_id: str, post: Post, text: str) -> None:
        await self._platform.edit(self._thread, post_id, self._preview(post, text))


class PostWriter:
    """Writes one post or file to a thread, or a notice that says why it was rejected."""

    def __init__(
        self,
        platform: Platform,
        thread: Thread,
        presenter: Presenter,
        sent: SentPosts,
        found: Sequence[FoundPost] = (),
    ) -> None:
        """`found` are posts from earlier attempts. One that matches is adopted, not sent again."""
        self._platform = platform
        self._thread = thread
        self._presenter = presenter
        self._sent = sent
        self._found = found
        self._adoptable = list(found)
        self._parts: list[Post | Attachment] = []

    async def post(self, post: Post, to_edit: tuple[str, ...] = ()) -> None:
        """`to_edit` are the ids of the post's previews, which are edited into its final text."""
        try:
            await self._write(post, to_edit)
        except PostRejected as error:
            # A retry would be rejected too, and would block the debate for ever.
            await self.delete(to_edit)
            text = tr("chat.rejected", problem=self._presenter.error(error))
            await self._write(Post(f"{post.key}x", text, buttons=post.buttons))

    async def attach(self, key: str, file: Attachment) -> None:
        try:
            if self._adopt(file):
                self._parts.append(file)
            else:
                await self._send(file, self._platform.attach(self._thread, key, file))
        except PostRejected as error:
            text = tr("chat.not_attached", problem=self._presenter.error(error))
            await self.post(Post(f"{key}x", text))

    async def delete(self, post_ids: Iterable[str]) -> None:
        for post_id in post_ids:
            await self._platform.delete(self._thread, post_id)

    def withdraw(self, post: Post) -> None:
        """Do not send `post`, and count an earlier attempt's copy among the leftovers."""
        self._parts += self._platform.fit(post)

    def leftovers(self) -> list[str]:
        """Return the ids of the found posts that are unfinished speeches or duplicates."""
        return [
            post.id
            for post in self._found
            if post.id not in self._sent.ids
            and (post.is_speech or any(map(post.matches, self._parts)))
        ]

    async def _write(self, post: Post, to_edit: tuple[str, ...] = ()) -> None:
        parts = self._platform.fit(post)
        self._parts += parts
        for post_id, part in zip(to_edit, parts, strict=False):
            self._sent.ids.append(await self._platform.edit(self._thread, post_id, part))
        for part in parts[len(to_edit) :]:
            if not self._adopt(part):
                await self._send(part, self._platform.send(self._thread, part))

    async def _send(self, item: Post | Attachment, sending: Awaitable[str]) -> None:
        self._sent.unconfirmed = item
        self._sent.ids.append(await sending)
        self._sent.unconfirmed = None
        self._adoptable = []  # To adopt an older post now would break the order.

    def _adopt(self, wanted: Post | Attachment) -> bool:
        for index, post in enumerate(self._adoptable):
            if post.matches(wanted):
                self._sent.ids.append(post.id)
                del self._adoptable[: index + 1]
                return True
        return False
