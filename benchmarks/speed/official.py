"""`bcrew`, taking the loopback model for each provider's own address.

Only there does it pick the cheap model for bids and send OpenAI's cache marks, so prices need this.
"""

import os
from dataclasses import replace
from typing import cast

from bcrew.cli import main
from bcrew_adapters.llm.catalog import PROVIDERS

if __name__ == "__main__":
    for name, provider in list(PROVIDERS.items()):
        if provider.key_setting:
            moved = replace(provider, base_url=os.environ[provider.url_setting])
            cast(dict[str, object], PROVIDERS)[name] = moved
    main()
