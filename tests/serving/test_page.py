"""The page, in Chromium. Screenshots are left in each test's temporary folder."""

import os
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from babble import babble
from media import write_audio
from playwright.sync_api import expect, sync_playwright

from synthformer.serving.access import Access
from synthformer.text.formats import to_srt, to_vtt
from synthformer.transcript import Segment, Transcript, Word

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium")
pytestmark = [
    pytest.mark.browser,
    pytest.mark.skipif(not CHROMIUM, reason="Chromium is absent: put it on PATH, or set CHROMIUM"),
]

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-gpu",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
DROP = """([name, bytes]) => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File([new Uint8Array(bytes)], name));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    spoken = np.concatenate([babble(3, 48000), np.zeros(2 * 48000)])
    microphone = write_audio(tmp_path_factory.mktemp("microphone") / "a.wav", spoken, 48000)
    devices = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE + devices)


@pytest.fixture
def page(browser, tmp_path):
    """It fails a test if a script throws, or breaks the page's content security policy."""
    with browser.new_context(viewport={"width": 900, "height": 640}) as context:
        page, faults = context.new_page(), []
        page.on("pageerror", faults.append)
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        yield page
        page.screenshot(path=tmp_path / "page.png")
    assert not faults


@pytest.fixture
def other_site(tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{site.server_port}"
        site.shutdown()


def test_a_file_gives_words_to_click_and_subtitles(page, served, recognizer, long):
    expected, addresses = recognizer.transcribe(long), []
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    page.goto(served.url)
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Choose a file").click()
    chooser.value.set_files(long)
    expect(page.locator(".word")).to_have_text([word.word for word in expected.words])

    page.locator(".word").nth(60).click()
    page.wait_for_function("() => player.played.length")
    start = page.evaluate("() => player.played.start(0)")
    assert start == pytest.approx(expected.words[60].start, abs=0.15) and start > 5
    expect(page.locator(".current")).to_have_count(1)

    for label, render in [("SRT", to_srt), ("VTT", to_vtt)]:
        with page.expect_download() as download:
            page.get_by_text(label, exact=True).click()
        assert download.value.suggested_filename == f"long.{label.lower()}"
        assert download.value.path().read_text() == render(expected)
    assert all(address.startswith(served.url) for address in addresses)


def test_a_dropped_file_that_is_no_audio_gets_the_servers_message(page, served):
    page.goto(served.url)
    page.evaluate(DROP, ["notes.txt", list(b"just some notes")])
    expect(page.get_by_role("status")).to_contain_text("is not audio or video")


def test_words_and_file_names_stay_text(page, served, recognizer, short, monkeypatch):
    words = (Word("<b>bold</b>", 0, 1, 1), Word("&amp;", 1, 2, 1))
    monkeypatch.setattr(recognizer, "transcribe", lambda *_, **__: Transcript((Segment(words),), 3))
    page.goto(served.url)
    page.evaluate(DROP, ["<b>name.wav", list(short.read_bytes()[:4000])])
    expect(page.locator(".word")).to_have_text(["<b>bold</b>", "&amp;"])
    expect(page.get_by_role("status")).to_contain_text("<b>name.wav")


def test_with_the_key_speech_appears_live_and_can_then_be_played(page, serve):
    served = serve(Access(api_key="a/(key)="))
    page.goto(served.url)
    for key, status in [("wrong", "That is not the key."), ("a/(key)=", "")]:
        page.get_by_label("API key").fill(key)
        page.get_by_text("Unlock").click()
        expect(page.get_by_role("status")).to_have_text(status)
    page.get_by_text("Speak").click()
    expect(page.locator("#transcript")).to_contain_text(re.compile(r"\w"))
    page.get_by_text("Stop").click()
    page.locator(".word").first.click()
    page.wait_for_function("() => player.played.length")
    served.wait_for("synthformer_open_streams", 0)


def test_another_origins_page_cannot_use_the_server(page, served, other_site):
    page.goto(other_site)
    refused = served.metric("synthformer_requests_total", status="403")
    page.evaluate(
        """async (url) => {
          const post = { method: "POST", mode: "no-cors", body: new FormData() };
          await fetch(`${url}/v1/audio/transcriptions`, post).catch(() => {});
          new WebSocket(`${url.replace("http", "ws")}/v1/realtime`);
        }""",
        served.url,
    )
    served.wait_for("synthformer_requests_total", refused + 2, status="403")
