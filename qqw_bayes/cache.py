"""Where work that can be redone is kept between runs."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_root() -> Path:
    return Path(os.environ.get("QQW_CACHE") or user_cache_path("qqw-bayes"))
