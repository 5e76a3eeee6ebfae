"""Headless Chromium, with its own background traffic off."""

import contextlib
import os

from selenium import webdriver
from support.programs import program

QUIET = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
QUIET += ["disable-background-networking", "disable-component-update", "window-size=1250,1000"]


@contextlib.contextmanager
def chromium(folder):
    """Downloads go to `folder`."""
    browser, driver = program("chromium"), program("chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for flag in [
        *QUIET,
        f"user-data-dir={folder / 'profile'}",
        *["no-sandbox"] * (os.geteuid() == 0),
    ]:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(folder)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        yield running
