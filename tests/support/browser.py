"""Real Chromium, used by keyboard alone, and a proxy that puts a server behind HTTPS."""

import ssl
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
from playwright.sync_api import expect, sync_playwright

from support import tools

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-first-run"]
PATIENCE_MS = 120_000  # Only keeps a broken test from hanging.
MAX_TABS = 300


class Person:
    """Reaches every control with Tab, so one that a keyboard cannot reach fails the test."""

    def __init__(self, page):
        self.page, self.keys = page, page.keyboard

    def reach(self, control):
        self.page.wait_for_load_state()
        expect(self.page.locator("form[inert]")).to_have_count(0)
        expect(control).to_be_visible()
        element = control.element_handle()
        for _ in range(MAX_TABS):
            if element.evaluate("element => element === document.activeElement"):
                return
            self.keys.press("Tab")
        raise AssertionError(f"Tab does not lead to {control}")

    def use(self, control, key="Enter"):
        self.reach(control)
        self.keys.press(key)

    def press(self, name):
        self.use(self.page.get_by_role("button", name=name, exact=True).first)

    def follow(self, name):
        with self.page.expect_navigation():
            self.use(self.page.get_by_role("link", name=name).first)

    def tick(self, label):
        self.use(self.page.get_by_label(label).first, "Space")

    def field(self, name, number=0):
        return self.page.locator(f'[name="{name}"]').nth(number)

    def type(self, name, text):
        self.use(self.field(name), "Control+a")
        self.keys.press("Delete")
        self.keys.insert_text(text)

    def choose(self, name, words, number=0):
        field = self.field(name, number)
        self.use(field, "Home")
        for _ in range(field.locator("option").all_inner_texts().index(words)):
            self.keys.press("ArrowDown")

    def attach(self, path):
        self.reach(self.field("file"))
        self.field("file").set_input_files(path)

    def search(self, text):
        self.type("text", text)
        with self.page.expect_navigation():
            self.keys.press("Enter")

    def download(self, name):
        with self.page.expect_download() as started:
            self.press(name)
        return started.value.path().read_text()

    def sees(self, words, where="main"):
        expect(self.page.locator(where).first).to_contain_text(words)

    def sign_in(self, token):
        self.page.goto("/sign-in")
        self.type("token", token)
        self.keys.press("Enter")
        self.sees("Sign out", "body")


@contextmanager
def browsing(url):
    """Any error of a script, violation of the policy or request to another host fails."""
    faults, program = [], tools.tool("chromium")

    def logged(line):
        # A refused form is answered with status 4xx, which Chromium logs as an error.
        if line.type == "error" and "responded with a status of 4" not in line.text:
            faults.append(line.text)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        clipboard = ["clipboard-read", "clipboard-write"]
        page = browser.new_page(base_url=url, permissions=clipboard, ignore_https_errors=True)
        page.set_default_timeout(PATIENCE_MS)
        expect.set_options(timeout=PATIENCE_MS)
        page.on("console", logged)
        page.on("pageerror", faults.append)
        page.on("request", lambda sent: url in sent.url or faults.append(sent.url))
        yield Person(page)
        browser.close()
    assert not faults


@contextmanager
def behind_https(url, folder):
    """Ends TLS on loopback, and passes each request on as a reverse proxy does."""
    key, certificate = folder / "proxy.key", folder / "proxy.crt"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    files = ["-keyout", key, "-out", certificate]
    subprocess.run([tools.tool("openssl"), *request, *files], check=True, capture_output=True)

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            headers = dict(self.headers) | {"X-Forwarded-Proto": "https", "Accept-Encoding": ""}
            answer = httpx.request(
                self.command, url + self.path, headers=headers, content=body, timeout=120
            )
            self.send_response_only(answer.status_code)
            for name, value in answer.headers.multi_items():
                if name != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.content)

        do_GET = do_POST = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as proxy:
        proxy.socket = context.wrap_socket(
            proxy.socket, server_side=True, do_handshake_on_connect=False
        )
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"https://127.0.0.1:{proxy.server_port}"
        proxy.shutdown()
