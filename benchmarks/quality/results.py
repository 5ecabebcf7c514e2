"""What each stage produces, and the folder in which it is kept so that a rerun can skip it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bcrew_adapters.files import write_atomically
from bcrew_engine.text import count_words
from bcrew_engine.types import Value

Opponent = Literal["rival", "silent"]
Contender = Literal["crew", "rival", "silent"]
"""`silent` is the crew with no turns."""
OPPONENTS: tuple[Opponent, ...] = ("rival", "silent")


class Answer(Value):
    text: str
    model: str
    tokens: int

    @property
    def words(self) -> int:
        return count_words(self.text)


class Judgement(Value):
    opponent: Opponent
    crew_first: bool
    crew_preferred: bool
    crew_mark: float
    opponent_mark: float
    reason: str
    """It calls the text that came first A."""
    model: str


@dataclass(frozen=True)
class Results:
    """Those of one request."""

    folder: Path

    def answer(self, contender: Contender) -> Answer | None:
        path = self.folder / f"{contender}.json"
        return Answer.model_validate_json(path.read_bytes()) if path.exists() else None

    def judgements(self, opponent: Opponent) -> list[Judgement]:
        return [Judgement.model_validate_json(it.read_bytes()) for it in self._judged(opponent)]

    def save_answer(self, contender: Contender, answer: Answer) -> None:
        """Delete what was based on an earlier answer: judgements, and the rival of its length."""
        for opponent in OPPONENTS:
            for path in self._judged(opponent) if contender in ("crew", opponent) else ():
                path.unlink()
        if contender == "crew":
            (self.folder / "rival.json").unlink(missing_ok=True)
        self.save(f"{contender}.md", answer.text)
        self.save(f"{contender}.json", answer.model_dump_json(indent=2))

    def save_judgement(self, judgement: Judgement) -> None:
        order = "crew-first" if judgement.crew_first else "crew-second"
        self.save(f"judged-{judgement.opponent}-{order}.json", judgement.model_dump_json(indent=2))

    def save(self, name: str, text: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_atomically(self.folder / name, f"{text.rstrip()}\n".encode())

    def _judged(self, opponent: Opponent) -> list[Path]:
        return sorted(self.folder.glob(f"judged-{opponent}-*.json"))
