"""Makes one file of a template, its style sheet and its script."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from relax_core.errors import InputError
from relax_producer.web.common.templating import render


def checked_path(output: Path) -> Path:
    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: a report is a web page. End its name with .html.")
    return output


def offline(name: str, **values: Any) -> str:
    return render(f"{name}.html", style=_inline("style.css"), script=_inline(f"{name}.js"), **values)


def _inline(name: str) -> dict[str, str]:
    """With the hash by which the page's policy allows it."""
    text = (files("relax_producer.web") / "static" / name).read_text(encoding="utf-8")
    return {"text": Markup(text), "hash": f"sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}"}
