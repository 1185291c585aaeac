"""Fixtures that read a report: from the data in its file, or in a real browser."""

import base64
import gzip
import http.client
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path

import pytest

CHROMIUM_FLAGS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1400,1000",
]
WHEN_DRAWN = """
const done = arguments[0];
const isDrawn = () =>
  document.querySelector("section") &&
  !document.querySelector('[aria-busy="true"]') &&
  [...document.querySelectorAll(".plot")].every((plot) => plot.querySelector(".main-svg"));
const poll = () => (isDrawn() ? done() : setTimeout(poll, 20));
poll();
"""


class Section(dict):
    """A section of a page, as it is embedded."""

    @property
    def text(self):
        return " ".join(self["paragraphs"])

    @property
    def rows(self):
        """The rows of the table, each as a dict by heading."""
        headings = [heading["text"] for heading in self["table"]["headings"]]
        return [dict(zip(headings, row, strict=True)) for row in self["table"]["rows"]]

    def traces(self, figure=0):
        return self["figures"][figure]["data"]


def by_title(sections):
    return {section["title"]: Section(section) for section in sections}


class Page(HTMLParser):
    """A report's file, with its `sections` by title and the selector's `panels` by label."""

    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.introduction = ""
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        if not data.strip():
            return
        tag, attributes = self.tags[-1]
        if tag == "p":
            self.introduction += f"{data} "
        elif attributes.get("id") == "content":
            self._read_content(json.loads(data))

    def _read_content(self, parts):
        self.sections = by_title(part for part in parts if "packs" not in part)
        self.panels = {}
        for selector in (part for part in parts if "packs" in part):
            packs = (gzip.decompress(base64.b64decode(pack["gzip"])) for pack in selector["packs"])
            panels = [by_title(panel) for pack in packs for panel in json.loads(pack)]
            assert len(set(selector["labels"])) == len(panels)
            self.panels = dict(zip(selector["labels"], panels, strict=True))


@pytest.fixture
def read_page():
    return Page


class Browser:
    """Chromium with no network, which ChromeDriver drives by the WebDriver protocol."""

    def __init__(self, port, program):
        self._port = port
        self._session = "/session"
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0
        flags = [*CHROMIUM_FLAGS, "--no-sandbox"] if is_root else CHROMIUM_FLAGS
        wanted = {
            "goog:chromeOptions": {"binary": program, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
            "timeouts": {"script": 120_000},
        }
        self._session += "/" + self.send("", capabilities={"alwaysMatch": wanted})["sessionId"]

    def send(self, path, method="POST", **body):
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=180)
        try:
            connection.request(method, self._session + path, json.dumps(body))
            response = connection.getresponse()
            value = json.load(response)["value"]
        finally:
            connection.close()
        assert response.status == 200, value
        return value

    def run(self, script, *arguments):
        return self.send("/execute/sync", script=script, args=arguments)

    def _wait(self):
        self.send("/execute/async", script=WHEN_DRAWN, args=[])

    def _element(self, selector):
        """Find an element by an XPath, which starts with a slash, or else by a CSS selector."""
        using = "xpath" if selector.startswith("/") else "css selector"
        (identifier,) = self.send("/element", using=using, value=selector).values()
        return f"/element/{identifier}"

    def open(self, path, fragment=""):
        self.send("/url", url="about:blank")
        self.errors()
        self.requests()
        self.send("/url", url=Path(path).absolute().as_uri() + fragment)
        self._wait()

    def click(self, selector):
        self.send(f"{self._element(selector)}/click")
        self._wait()

    def type(self, selector, text):
        self.send(f"{self._element(selector)}/value", text=text)
        self._wait()

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.run(script, selector)

    def errors(self):
        """Return what the console has shown since the last call, such as a script's errors."""
        entries = self.send("/se/log", type="browser")
        return [entry["message"] for entry in entries if entry["level"] == "SEVERE"]

    def requests(self):
        """Return the addresses asked for since the last call, other than the page's own data."""
        entries = self.send("/se/log", type="performance")
        events = [json.loads(entry["message"])["message"] for entry in entries]
        sent = [event for event in events if event["method"] == "Network.requestWillBeSent"]
        addresses = [event["params"]["request"]["url"] for event in sent]
        return [address for address in addresses if not address.startswith(("data:", "blob:"))]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not both on PATH")
    with subprocess.Popen([driver, "--port=0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            matches = (re.search(r"successfully on port (\d+)", line) for line in process.stdout)
            session = Browser(int(next(filter(None, matches))[1]), program)
            yield session
            session.send("", "DELETE")
        finally:
            process.terminate()
