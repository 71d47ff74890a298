"""The report's page and the viewer, in Chromium."""

import functools
import http.server
import shutil
import subprocess
import threading
import urllib.error
import urllib.request
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent

HOSTILE = "</script><img src=x onerror=alert(1)><!--"


@pytest.fixture
def page():
    playwright = pytest.importorskip("playwright.sync_api")
    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        yield browser.new_page(service_workers="block")


def test_the_page_shows_names_as_text_and_sorts_and_zooms(kernscope, steps, page, tmp_path):
    rank = f"'{steps}' 'push={HOSTILE}' launch=50 finish pop push=short pop"
    kernscope("record", "-o", "out", "--", "sh", "-c", f"RANK=0 {rank}; RANK=1 {rank}")
    event = f'{{"ph":"X","cat":"kernel","name":"{HOSTILE}","pid":0,"tid":7,"ts":1,"dur":1}}'
    (tmp_path / "kernel.json").write_text(f'{{"traceEvents":[{event}]}}')
    events = []
    for kind in ("pageerror", "dialog", "request"):
        page.on(kind, lambda it: events.append(getattr(it, "url", it)))
    for source in ("kernel.json", "out"):
        kernscope("report", source, "--html", "page.html", "--force")
        page.goto((tmp_path / "page.html").as_uri())
        assert page.locator("td", has_text=HOSTILE).count() > 0 == page.locator("img").count()
    assert events == [(tmp_path / "page.html").as_uri()] * 2
    assert page.locator("#heat, #memory, #timeline").count() == 3

    markers = page.locator("section", has=page.get_by_role("heading", name="Markers"))
    assert markers.locator("td").nth(11).inner_text() == HOSTILE
    markers.get_by_text("device", exact=True).dblclick()
    assert markers.locator("td").nth(11).inner_text() == "short"

    whole = page.locator("#timeline").get_attribute("data-window")
    page.locator("#timeline").hover()
    page.mouse.wheel(0, -500)
    page.wait_for_function(
        "whole => document.getElementById('timeline').dataset.window !== whole", arg=whole
    )


def test_view_hands_a_window_to_the_perfetto_ui(kernscope, binary, steps, page, tmp_path):
    if not (ROOT / ".tools/perfetto").is_dir():
        pytest.skip("needs scripts/setup")
    kernscope("record", "-o", "out", "--", steps, "rounds=100")
    handler = functools.partial(
        http.server.SimpleHTTPRequestHandler, directory=ROOT / ".tools/perfetto"
    )
    ui = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
    threading.Thread(target=ui.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{ui.server_port}"
    words = [binary, "view", "out", "--no-open", "--max-records", "2000", "--ui", origin]
    with subprocess.Popen(
        words, cwd=tmp_path, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as view:
        try:
            address = view.stdout.readline().strip()
            assert "too many for a browser" in view.stderr.readline()
            root = address.rsplit("/", 2)[0]
            with pytest.raises(urllib.error.HTTPError):
                urllib.request.build_opener(urllib.request.ProxyHandler({})).open(root + "/trace")
            page.route(
                lambda url: not url.startswith((origin, root, "blob:")), lambda route: route.abort()
            )
            page.goto(address)
            frame = page.frames[1]
            frame.wait_for_function(
                "() => window.app?.trace && !window.app.isLoadingTrace", timeout=120000
            )
            sql = "SELECT count(*) AS n FROM slice WHERE name = 'add'"
            assert (
                0
                < frame.evaluate(
                    "async sql => (await app.trace.engine.query(sql)).firstRow({n: 0}).n", sql
                )
                < 2000
            )
        finally:
            view.kill()
            ui.shutdown()
