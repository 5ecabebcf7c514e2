"""Runs `bcrew` so that it treats the loopback model as each provider's official address.

Only at an official address does it use the cheap model and send OpenAI's cache marks.
"""

import os
from dataclasses import replace
from typing import cast

from bcrew.cli import main
from bcrew_adapters.llm.catalog import PROVIDERS

if __name__ == "__main__":
    for name, provider in list(PROVIDERS.items()):
        if provider.family:
            moved = replace(provider, base_url=os.environ[provider.url_setting])
            cast(dict[str, object], PROVIDERS)[name] = moved
    main()
