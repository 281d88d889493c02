"""Headless Chromium, and checks that hold for every page."""

import shutil
from pathlib import Path
from urllib.parse import urlsplit

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "</script><img src=x>\"'{{7*7}}/..?#%2F"


def watched(page):
    page.faults = []
    page.on("console", lambda message: page.faults.append(message.text))
    page.on("pageerror", lambda error: page.faults.append(str(error)))
    page.on("request", lambda r: urlsplit(r.url).hostname in (None, "127.0.0.1") or page.faults.append(r.url))
    return page


def open_file(page, name="report.html"):
    page.goto(Path(name).resolve().as_uri())
    return page.inner_text("main")


def ready(page):
    """Waits until the page is whole and takes keys. Its text is there sooner, so `expect` does not prove that."""
    page.wait_for_load_state()
    page.wait_for_selector("main:not([aria-busy=true])")
    return page


def follow(link):
    """Clicks, and waits until the next page is ready."""
    with link.page.expect_navigation():
        link.click()
    ready(link.page)


def fits_a_phone(page):
    """Whether nothing is cut off, or makes the page scroll sideways, at 390 px."""
    size = ready(page).viewport_size
    page.set_viewport_size({"width": 390, "height": 800})
    widest = page.evaluate(
        """Math.max(document.documentElement.scrollWidth,
            ...[...document.querySelectorAll('main *')].map(each => each.getBoundingClientRect().right))"""
    )
    page.set_viewport_size(size)
    return widest <= 390


def press(page, key):
    """Waits until the next page takes keys, and returns the node that it shows."""
    with ready(page).expect_navigation():
        page.keyboard.press(key)
    return ready(page).inner_text("article h2, article h1")


def broken_words(page):
    """The words of up to 16 characters in labels, names and times that a phone splits over two lines."""
    size = ready(page).viewport_size
    page.set_viewport_size({"width": 360, "height": 800})
    found = page.evaluate(
        r"""() => {
            const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT), found = [];
            for (let text; (text = texts.nextNode()); ) {
                if (!text.parentElement.closest("bdi, time, .name")) continue;
                for (const word of text.data.matchAll(/\S+/g)) {
                    const range = new Range();
                    range.setStart(text, word.index);
                    range.setEnd(text, word.index + word[0].length);
                    if (word[0].length <= 16 && range.getClientRects().length > 1) found.push(word[0]);
                }
            }
            return found;
        }"""
    )
    page.set_viewport_size(size)
    return found
