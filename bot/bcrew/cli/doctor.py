"""`bcrew doctor`: run the checks, and print what they found."""

import asyncio
import os
from collections import Counter

from rich.console import Console
from rich.text import Text

from bcrew.cli.invocation import Invocation
from bcrew.doctor.checks import failure
from bcrew.doctor.examination import Report, examine
from bcrew.doctor.survey import Survey
from bcrew.i18n import set_language, tr
from bcrew_adapters.findings import Finding
from bcrew_engine.errors import BadInput

_STYLES = {"ok": "green", "warning": "yellow", "failure": "bold red"}


def run(invocation: Invocation) -> int:
    report = _examine(invocation)
    console = Console(soft_wrap=True)
    for title, findings in report.items():
        console.print(Text(title, "bold"))
        for finding in findings:
            label = Text(tr(f"doctor.{finding.verdict}"), _STYLES[finding.verdict])
            label.align("left", 8)
            sentence = invocation.diagnostics.safe(tr(finding.code, **finding.facts))
            console.print(Text.assemble("  ", label, sentence))
    count = Counter(finding.verdict for findings in report.values() for finding in findings)
    console.print(Text(tr("doctor.tally", failures=count["failure"], warnings=count["warning"])))
    return 1 if count["failure"] else 0


def _examine(invocation: Invocation) -> Report:
    invocation.diagnostics.start_logging(serving=False)
    set_language(os.environ.get("BCREW_LANGUAGE"))
    try:
        survey = Survey(os.environ, invocation.env_file)
    except BadInput as error:
        stopped = Finding("warning", "doctor.nothing_checked")
        return {tr("doctor.title_settings"): [failure(error), stopped]}
    invocation.diagnostics.hide(survey.secrets())
    set_language(survey.text("BCREW_LANGUAGE"))
    return asyncio.run(examine(survey))
