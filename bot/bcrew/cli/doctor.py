"""Prints the report of `bcrew doctor`. The checks are in `bcrew.doctor`."""

import asyncio
from collections import Counter

from rich.console import Console
from rich.text import Text

from bcrew.cli.context import CliContext
from bcrew.doctor import Report, diagnose
from bcrew.i18n import tr
from bcrew_adapters.findings import Finding, failure
from bcrew_engine.errors import BadInput

_STYLES = {"ok": "green", "warning": "yellow", "failure": "bold red"}


def print_report(cli: CliContext) -> int:
    report = _diagnose(cli)
    console = Console(soft_wrap=True)
    for title, findings in report.items():
        console.print(Text(title, "bold"))
        for finding in findings:
            label = Text(tr(f"doctor.{finding.verdict}"), _STYLES[finding.verdict])
            label.align("left", 8)
            sentence = cli.diagnostics.safe(tr(finding.code, **finding.facts))
            console.print(Text.assemble("  ", label, sentence))
    count = Counter(finding.verdict for findings in report.values() for finding in findings)
    console.print(Text(tr("doctor.tally", failures=count["failure"], warnings=count["warning"])))
    return 1 if count["failure"] else 0


def _diagnose(cli: CliContext) -> Report:
    try:
        sources = cli.sources(as_server=True, allow_broken_config=True)
    except BadInput as error:
        stopped = Finding("warning", "doctor.nothing_checked")
        return {tr("doctor.title_settings"): [failure(error), stopped]}
    return asyncio.run(diagnose(sources))
