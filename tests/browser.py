"""Loads a page in headless Chromium."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
needs_browser = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")


def rendered(page):
    """The page's body once its scripts have run, without them; and what it wrote to the console."""
    flags = "--headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update"
    command = [CHROMIUM, *flags.split(), "--enable-logging=stderr", f"--user-data-dir={Path('profile').resolve()}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    done = subprocess.run(
        [*command, "--virtual-time-budget=5000", "--dump-dom", Path(page).resolve().as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
        check=True,
    )
    body = re.sub(r"<script\b.*?</script>", "", done.stdout, flags=re.DOTALL).split("<body", 1)[1]
    return body, [line for line in done.stderr.splitlines() if "CONSOLE" in line]
