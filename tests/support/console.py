"""Locators and actions for the console's browser tests."""

import re

import pytest
from playwright.sync_api import expect

from eigenvox import demo
from eigenvox.engine.bundle import Measurement

MARKUP = '<img src=x onerror="alert(1)"> & <b>co</b>'
MEASUREMENT = Measurement(data=f"made-up {MARKUP}", seconds=10, figures={"eer": 1.25, "cllr": 0.5})


class Gate:
    """Holds the next request that matches `url` and `method`, until `release` passes it to the server."""

    def __init__(self, page, url, method="POST"):
        self._page, self._method, self._route = page, method, None
        page.route(url, self._handle_route)

    def _handle_route(self, route):
        if self._route is None and route.request.method == self._method:
            self._route = route
        else:
            route.fallback()

    def wait_for_request(self):
        for _ in range(6000):
            if self._route:
                return
            self._page.wait_for_timeout(10)  # runs Playwright's event loop
        pytest.fail(f"No {self._method} request arrived")

    def release(self):
        self.wait_for_request()
        self._route.continue_()


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def choose_clip(page, voice, clip_type="test"):
    page.locator("input[type=file]").set_input_files(demo.get_clip_path(voice, clip_type))


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def get_heading(page, name):
    return page.get_by_role("heading", name=name, exact=True)


def navigate_to(page, view):
    link = page.get_by_role("navigation").get_by_role("link", name=view, exact=True)
    if get_button(page, "More").is_visible() and not link.is_visible():
        get_button(page, "More").click()
    link.click()
    expect(get_heading(page, view)).to_be_visible()


def tab_to(page, target):
    for _ in range(20):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail(f"The keyboard does not reach {target}")


def wait_for_speech(page, seconds):
    expect(page.get_by_text(re.compile(rf"^([{seconds}-9]|\d\d)\.\d s of speech"))).to_be_visible()
