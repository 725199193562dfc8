"""A report in real Chromium, and the programs that read a paper's files."""

import contextlib
import shutil
import subprocess

import pytest
from playwright.sync_api import expect


def program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"needs {names[0]}")


def output_of(name, *arguments):
    return subprocess.run([program(name), *arguments], capture_output=True, check=True).stdout


@contextlib.contextmanager
def visiting(browser, folder, **options):
    """Fails if the page logs an error, or asks for anything but itself."""
    page, heard = browser.new_page(offline=True, **options), []
    page.set_default_timeout(120_000)
    expect.set_options(timeout=60_000)
    page.on("console", lambda message: message.type == "error" and heard.append(message.text))
    page.on("pageerror", heard.append)
    page.on("request", lambda request: heard.append(request.url))
    page.goto(address := (folder / "report.html").as_uri())
    yield page
    page.close()
    assert {each for each in heard if not str(each).startswith("blob:")} == {address}


def scroll_through(page):
    """Yields each plot once it is drawn."""
    for plot in page.locator(".plot").all():
        plot.scroll_into_view_if_needed()
        expect(plot.locator(".main-svg").first).to_be_attached()
        yield plot
