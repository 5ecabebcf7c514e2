"""The arguments that several commands take."""

from typing import Annotated

from typer import Argument, Option

from bcrew.cli.syntax.completion import providers, session_ids

Id = Annotated[
    str,
    Argument(
        metavar="ID", help="A session's id, the start of one, or last.", autocompletion=session_ids
    ),
]
Model = Annotated[
    str | None,
    Option(
        "--model",
        metavar="P:M",
        help="A provider and model, as in ollama:gemma4.",
        autocompletion=providers,
    ),
]
Pace = Annotated[
    int | None, Option("--pace", metavar="WPM", help="Reading speed; 0 never waits for the reader.")
]
Events = Annotated[bool, Option("--json", help="Print one JSON object a line.")]
Array = Annotated[bool, Option("--json", help="Print a JSON array.")]
