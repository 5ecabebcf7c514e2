"""The questions of `bcrew config init`. Nothing is saved until every answer has been checked."""

import asyncio

from bcrew.cli.config import model_changes, save
from bcrew.cli.console import ask
from bcrew.cli.context import CliContext
from bcrew.doctor import check_models
from bcrew.i18n import error_text, tr
from bcrew.settings import Sources, read_settings
from bcrew.settings.entries import Entry, mask_keys, mask_url
from bcrew.settings.model import MODEL, PROVIDER, SETTINGS
from bcrew_adapters.findings import Finding, failure
from bcrew_adapters.llm.catalog import PROVIDERS, ModelRef, parse_model, split_model
from bcrew_adapters.stdin import at_terminal
from bcrew_engine.errors import BadInput

_STYLES = {"ok": "green", "warning": "yellow", "failure": "red"}


def init(cli: CliContext, named: str | None, *, check: bool) -> int:
    wizard = _Wizard(cli, cli.sources(), named)
    while model := wizard.ask_all():
        if not check or wizard.works(model) or (choice := _ask_after_failure()) == "s":
            save(cli, wizard.sources, wizard.changes)
            file = wizard.sources.config_file
            print(cli.diagnostics.safe(tr("config.ready", file=file, model=mask_keys(str(model)))))
            return 0
        if choice != "t":
            cli.print_warnings(wizard.sources)
            cli.diagnostics.say(tr("config.not_saved"))
            return 1
    cli.diagnostics.say(tr("config.no_answers"))
    return 0


def _ask_after_failure() -> str:
    if not at_terminal():
        return "q"
    while (choice := (ask(tr("config.ask_next"), "t") or "t")[0].lower()) not in "tsq":
        pass
    return choice


def _check(trial: Sources) -> list[Finding]:
    try:
        return asyncio.run(check_models(read_settings(trial)))
    except BadInput as error:
        return [failure(error)]


class _Wizard:
    def __init__(self, cli: CliContext, sources: Sources, named: str | None) -> None:
        self._cli, self.sources, self._named = cli, sources, named
        self.changes: dict[str, object] = {}
        self._typed: dict[str, Entry] = {}
        self._model: ModelRef | None = None
        if named:
            self._model = sources.parse(MODEL, Entry(named, "--model", "command_line"))
        else:
            settings, problems = sources.load()
            if not settings.model_is_fallback and MODEL not in problems:
                self._model = settings.model

    def ask_all(self) -> ModelRef | None:
        """The chosen model, or None if there are no answers and no model is set yet."""
        provider = self._provider()
        if not provider:
            return None
        spec = PROVIDERS[provider]
        if spec.key_setting:
            self._ask_key(provider, spec.key_setting)
        elif spec.url_setting:
            address = self._address(spec.url_setting, for_new_key=False)
            default = mask_url(address.text if address else spec.base_url)
            self._ask(spec.url_setting, tr("config.ask_address"), default)
        self._model = model = self._ask_model(provider)
        ours = {spec.key_setting, spec.url_setting}
        pinned = any(it.text.endswith(model.model) for it in self.sources.entries(MODEL))
        follows_default = model.model == spec.model and not pinned
        self.changes = model_changes(provider if follows_default else str(model))
        self.changes |= {name: entry.text for name, entry in self._typed.items() if name in ours}
        return model

    def works(self, model: ModelRef) -> bool:
        """Call the model with what was typed, even if the environment would override that."""
        spec = PROVIDERS[model.provider]
        if spec.api == "local":
            return True
        address = self._address(spec.url_setting, for_new_key=spec.key_setting in self._typed)
        entries = {
            **{name: self._current(name) for name in (*spec.settings, "BCREW_TIMEOUT_S")},
            MODEL: Entry(str(model), "--model", "command_line"),
            spec.url_setting: address,
        }
        trial = self.sources.only({name: entry for name, entry in entries.items() if entry})
        where = mask_url(address.text if address else spec.base_url)
        say = self._cli.diagnostics.say
        say(tr("config.checking", model=mask_keys(str(model)), address=where), "dim")
        findings = _check(trial)
        for finding in findings:
            say(tr(finding.code, **finding.facts), _STYLES[finding.verdict])
        return all(finding.verdict != "failure" for finding in findings)

    def _provider(self) -> str | None:
        current = self._model.provider if self._model else None
        if self._named:
            return current
        question = tr("config.ask_provider", providers=", ".join(PROVIDERS))
        answer = self._ask(PROVIDER, question, current or "local")
        return current if answer is None else answer or current or "local"

    def _ask_key(self, provider: str, name: str) -> None:
        question = tr("config.ask_key", provider=provider)
        if self._current(name):
            question = tr("config.ask_new_key", provider=provider)
        self._ask(name, question)

    def _ask_model(self, provider: str) -> ModelRef:
        same = self._model and self._model.provider == provider
        current = self._model if self._model and same else parse_model(provider)
        answer = None if self._named else ask(tr("config.ask_model"), mask_keys(current.model))
        if not answer:
            return current
        return parse_model(answer if split_model(answer)[0] == provider else f"{provider}:{answer}")

    def _ask(self, name: str, question: str, default: str = "") -> str | None:
        """In a terminal, ask again after a bad answer."""
        setting = SETTINGS[name]
        while answer := ask(question, default, hidden=setting.secret):
            if setting.secret:
                self._cli.diagnostics.hide([answer])
            entry = Entry(answer, setting.key, "answer")
            try:
                value: str = self.sources.parse(name, entry)
            except BadInput as error:
                if not at_terminal():
                    raise
                self._cli.diagnostics.say(error_text(error), "red")
            else:
                self._typed[name] = entry
                return value
        return answer

    def _current(self, name: str) -> Entry | None:
        return self._typed.get(name) or self.sources.entry(name)

    def _address(self, name: str, *, for_new_key: bool) -> Entry | None:
        """A key typed here never goes to an address from what may be another project's `.env`."""
        if for_new_key:
            return next((it for it in self.sources.entries(name) if not it.untrusted), None)
        return self._current(name)
