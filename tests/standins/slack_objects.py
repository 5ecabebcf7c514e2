"""The channels, messages and files in the Slack stand-in's workspace."""

from dataclasses import dataclass, field

from standins.slack_rules import links_in, shown


@dataclass
class Channel:
    name: str
    private: bool = False
    joined: bool = False
    archived: bool = False
    shared: bool = False
    """With another organisation, through Slack Connect."""


@dataclass
class BotMessage:
    """One of the bot's messages as it stands now."""

    channel: str
    ts: str
    thread: str | None
    name: str | None
    icon: str | None
    sent: dict
    """The arguments of the latest call that wrote it."""
    people: dict[str, str] = field(repr=False)
    edits: int = 0

    @property
    def text(self) -> str:
        body = [block for block in self._blocks if block["type"] != "actions"]
        return shown(body[:-1] if self.footnote else body, self.people)

    @property
    def footnote(self) -> str:
        last = [block for block in self._blocks if block["type"] != "actions"][-1]
        return shown([last], self.people) if last["type"] == "context" else ""

    @property
    def links(self) -> list[str]:
        """The addresses that can be clicked."""
        return links_in(self._blocks)

    @property
    def buttons(self) -> list[str]:
        return [shown([button], self.people) for button in self.actions]

    @property
    def actions(self) -> list[dict]:
        return [
            e for block in self._blocks if block["type"] == "actions" for e in block["elements"]
        ]

    @property
    def _blocks(self) -> list[dict]:
        return self.sent.get("blocks") or [{"type": "mrkdwn", "text": self.sent["text"]}]


@dataclass
class HumanMessage:
    """A message of a person's, or of another app's."""

    channel: str
    ts: str
    thread: str | None
    user: str
    text: str
    reactions: list[str] = field(default_factory=list)
    files: list[dict] = field(default_factory=list)
    more: dict = field(default_factory=dict)
    """Any other fields, such as `attachments` or `edited`."""


@dataclass
class Upload:
    name: str
    length: int
    content: bytes | None = None
    thread: str | None = None
    ts: str = ""
