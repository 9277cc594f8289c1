"""The page in a real browser: against real servers, and against a mock that fails on cue."""

import asyncio
import io
import json
import os
import re
import shutil
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from queue import Queue
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
import soundfile
from selenium import webdriver
from selenium.webdriver import ActionChains
from selenium.webdriver.support.wait import WebDriverWait

from tests.running import FIXTURES, ROOT
from tests.served import api_of, client_of
from tests.tasks.test_sound import PITCHES, tone

MARKUP = "<img src=x onerror=alert(1)>"
TABLE = f"unique_id,date,y\n{MARKUP},2024-01-01,10\n{MARKUP},2024-01-02,12\n"
DEFAULTS = {"temperature": 1, "top_p": 1, "beam": 1, "max_tokens": 50}
HEBREW = "שלום!"
PASTE = """
const clipboardData = new DataTransfer();
clipboardData.setData("text/plain", arguments[0]);
clipboardData.setData("text/html", "<table></table>");
if (text.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }))) {
  text.value += arguments[0];
}
"""
DROP = """
const dataTransfer = new DataTransfer();
dataTransfer.items.add(new File([Uint8Array.from(arguments[0])], arguments[1]));
document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
"""
GAP_BELOW = "return view.scrollHeight - view.scrollTop - view.clientHeight"
INSECURE_HOST = "plain.test"  # It leads to loopback, but the browser does not trust its name.


class Page:
    def __init__(self, driver):
        self.driver, self.run = driver, driver.execute_script

    def open(self, address):
        self.driver.get(address)
        self.until(self.find("#send").is_enabled)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
        return self.run(script, selector)

    def until(self, condition):
        WebDriverWait(self.driver, 60, 0.02).until(lambda _: condition())

    def type(self, keys):
        self.find("#text").send_keys(keys)

    def send(self, text):
        self.type(text + "\n")
        self.wait()

    def wait(self):
        self.until(lambda: self.run("return document.getElementById('stop').hidden"))

    def set_microphone(self, setting):
        permission = {"permission": {"name": "microphone"}, "setting": setting}
        self.driver.execute_cdp_cmd("Browser.setPermission", permission)

    @property
    def draft(self):
        return self.find("#text").get_property("value")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        give_up = pytest.fail if os.environ.get("RNN7_NEEDS_BROWSER") else pytest.skip
        give_up("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    for argument in ("headless", "no-proxy-server", "disable-background-networking"):
        options.add_argument(f"--{argument}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    rules = f"MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    options.add_argument(f"--host-resolver-rules={rules}")
    heard = tmp_path_factory.mktemp("microphone") / "tone.wav"
    soundfile.write(heard, tone(PITCHES["high"], 1, 48000), 48000)
    options.add_argument("--use-fake-device-for-media-stream")
    options.add_argument(f"--use-file-for-fake-audio-capture={heard}")
    phone = {"width": 340, "height": 600}
    options.add_experimental_option("mobileEmulation", {"deviceMetrics": phone})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as chrome:
        yield Page(chrome)


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        if not self.path.startswith("/v1/"):
            super().do_GET()
        elif self.is_authorized():
            self.reply(200, {"data": [self.server.model]})

    def do_POST(self):
        """Sends the next of `replies`: a whole body, or pieces of text until a reason to finish."""
        content = self.rfile.read(int(self.headers["Content-Length"]))
        query = dict(parse_qsl(urlsplit(self.path).query))
        self.server.bodies.append((content, query) if query else json.loads(content))
        with suppress(ConnectionError):
            if isinstance(first := self.server.replies.get(), dict):
                self.reply(400 if "error" in first else 200, first)
            else:
                self.stream(first)

    def stream(self, piece):
        self.send_response(200)
        self.end_headers()
        while piece not in ("stop", "length"):
            self.write_chunk(text=piece)
            piece = self.server.replies.get()
        self.write_chunk(text="", finish_reason=piece)
        self.wfile.write(b"data: [DONE]\n\n")

    def write_chunk(self, **choice):
        self.wfile.write(f"data: {json.dumps({'choices': [choice]})}\n\n".encode())

    def is_authorized(self):
        if self.server.outage == "proxy":
            self.send_error(502)
        elif self.headers["Authorization"] != self.server.authorization:
            self.reply(401, {"error": {"message": "give the key"}})
        else:
            return not self.server.outage
        return False

    def reply(self, status, body):
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    outage = authorization = None

    def __init__(self):
        super().__init__(
            ("127.0.0.1", 0), partial(Handler, directory=ROOT / "rnn7" / "serving" / "page")
        )
        self.bodies, self.replies = [], Queue()
        self.address = f"http://127.0.0.1:{self.server_port}"
        self.become("chat")

    def become(self, mode):
        self.model = {"id": mode, "task": mode, "context": 3, "defaults": DEFAULTS}
        self.model |= {"max_bytes": 2**20, "max_file_bytes": 2**21}

    def say(self, *replies):
        for reply in replies:
            self.replies.put(reply)


@pytest.fixture
def server(page):
    with MockServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.say("stop")  # ends any reply that hangs
        server.shutdown()


@pytest.mark.parametrize(
    ("model", "typed", "selector", "expected"),
    [
        ("format1/dialog", ["Where is the cat?", MARKUP], ".reply", "On the roof."),
        ("format1/lm", ["The", MARKUP], ".text", "The.{20,}"),
        ("format2/lines", ["a", MARKUP], ".line", "a.*"),
        ("format2/classify", ["good", MARKUP], ".label", r"<b>pos</b>\d+\.\d%"),
        ("format3/tag", ["Ann left", MARKUP], "mark", "AnnPER"),
        ("format3/forecast", [TABLE], ".times", "2024-01-012024-01-09"),
    ],
)
def test_each_page_fits_a_phone_keeps_text_as_text_and_loads_nothing_else(
    page, model, typed, selector, expected
):
    def use(address):
        page.open(address)
        for text in typed:
            page.run("text.value = arguments[0]", text)
            page.send("")
        assert re.fullmatch(expected, page.texts(selector)[0], re.S)
        page.run(
            "document.querySelectorAll('mark small').forEach(node => node.remove())"
        )  # the tags
        assert MARKUP in page.texts("#log")[0]
        assert not page.texts("main img, main b, .failed, #trouble:not([hidden])")
        assert page.run("return document.documentElement.scrollWidth") <= 340
        assert page.find("#text").size["width"] > 300
        loaded = page.run("return performance.getEntriesByType('resource')")
        assert loaded and all(entry["name"].startswith(address) for entry in loaded)

    async def main():
        async with client_of(api_of(FIXTURES / model)) as client:
            await asyncio.to_thread(use, str(client.make_url("/")))

    asyncio.run(main())


def test_a_text_that_gets_no_answer_is_kept_with_a_plain_message(page, server):
    page.open(server.address)
    page.type("Hello")
    server.say({"error": {"message": "messages: the text is longer than 4 characters"}})
    for server.outage, message in [
        ("down", "The server cannot be reached. Is it still running?"),
        ("proxy", "The server is not answering (HTTP 502)."),
        (None, "Messages: the text is longer than 4 characters."),
    ]:
        page.send("")
        assert (page.texts("#message, article"), page.draft) == ([message], "Hello")


def test_a_page_that_loads_in_an_outage_retries_asks_for_the_key_and_follows(page, server):
    server.outage, server.authorization = "proxy", "Bearer sesame"
    page.driver.get(server.address)
    page.until(page.find("#retry").is_displayed)
    server.outage = None
    page.run("retry.click()")
    page.until(page.find("#key").is_displayed)
    page.find("#key").send_keys("sesame\n")
    page.until(lambda: page.texts("#kind") == ["chatbot"])
    server.become("tag")
    page.send("Hello")
    assert (page.texts("#kind"), page.draft, server.bodies) == (["tagger"], "Hello", [])


def test_texts_wait_their_turn_and_outlast_a_reload(page, server):
    page.open(server.address)
    page.find("summary").click()
    assert len(page.texts("#decoding small")) == len(page.texts("#decoding input"))
    page.find("[name=max_tokens]").send_keys("7")
    page.type("One\nTwo\nThr")
    server.say("1", "stop", "2", "length")
    page.wait()
    assert [message["content"] for message in server.bodies[1]["messages"]] == ["One", "1", "Two"]
    assert server.bodies[1].keys() == {"messages", "max_tokens", "stream"}
    page.driver.refresh()
    shown = ["One", "1", "Two", "2", "Cut short by the limit on tokens."]
    assert (page.texts(".user, .reply, .note"), page.draft) == (shown, "Thr")
    page.find("summary").click()
    assert page.find("[name=max_tokens]").get_property("value") == "7"
    page.find("[name=beam]").send_keys("2")
    page.find("[name=temperature]").send_keys("1")
    page.send("ee")
    assert "set only one" in page.find("#message").text and page.draft == "Three"


def test_a_slow_text_leaves_the_view_alone_and_can_be_stopped_and_continued(page, server):
    server.become("text")
    page.open(server.address)
    page.type("Once\n")
    server.say(start := " upon\n" * 60)
    page.until(lambda: page.run("return view.scrollTop") and page.run(GAP_BELOW) < 2)
    page.run("view.scrollTop = 9")
    page.until(lambda: not page.texts(".following"))
    server.say("a time\n")
    page.until(lambda: page.texts(".reply") == [start + "a time\n"])
    page.find("#stop").send_keys(" ")
    page.wait()
    assert page.run("return [view.scrollTop, document.activeElement.id]") == [9, "text"]
    assert page.texts(".note") == ["Stopped before the end."]
    server.say("stop")  # to the request that was left
    page.until(server.replies.empty)
    server.say("there", "stop")
    page.send("")
    assert page.texts(".text") == [server.bodies[1]["prompt"] + "there"]
    assert server.bodies[1]["prompt"] == f"Once{start}a time\n"


def test_spans_labels_numbers_and_lists_are_shown_with_their_notes(page, server):
    span = {"text": "<b>", "label": "<i>", "start": 2, "end": 5}
    ranked = [{"label": name, "probability": 0.4} for name in "abc"]
    choices = [{"text": name, "finish_reason": "stop"} for name in "aab"]
    for mode, reply, selector, expected in [
        ("tag", {"data": [{"spans": [span]}]}, ".tagged, mark", ["😀 <b><i>!", "<b><i>"]),
        ("regress", {"data": [{"predicted": 0}], "notes": ["cut"]}, ".number, .note", ["0", "Cut"]),
        ("labels", {"data": [{"predicted": ["a", "b"], "labels": ranked}]}, "mark", ["a", "b"]),
        ("labels", {"data": [ranked[0] | {"labels": ranked}]}, ".chosen", []),
        ("lines", {"choices": choices}, ".line", ["a", "b"]),
    ]:
        server.become(mode)
        page.open(server.address)
        page.until(lambda: page.driver.title == server.model["id"])
        page.run("clear.click(); text.value = '😀 <b>!'")
        server.say(reply)
        page.send("")
        assert page.texts(selector) == expected and page.texts("footer button")[0] == "Copy"
    assert page.texts(".note")[0].startswith("Only 2 of 24")


def test_a_double_click_continues_once_whether_the_reply_is_slow_or_quick(page, server):
    server.become("text")
    page.open(server.address)
    server.say("a", "stop")
    page.send("Once")
    ActionChains(page.driver).double_click(page.find("#send")).perform()
    page.type("\n")
    server.say("b", "stop")
    page.until(lambda: page.texts(".text") == ["Onceab"] and page.texts("footer"))
    assert not page.find("#stop").is_displayed()
    page.run("send.dispatchEvent(new MouseEvent('click', {detail: 2, cancelable: true}))")
    assert not page.find("#stop").is_displayed() and len(server.bodies) == 2


def test_an_error_goes_with_the_next_success_and_text_runs_in_its_own_direction(page, server):
    page.open(server.address)
    page.type(f"One\n{HEBREW}\n")
    server.say({"error": {"message": "too long"}}, "Fine", "stop")
    page.wait()
    assert not page.find("#trouble").is_displayed()
    assert page.texts(".failed .user, .failed .note") == ["One", "Not answered. Too long."]
    page.type(HEBREW)
    assert page.texts(":is(.user, .reply):dir(rtl)") == [HEBREW] and page.texts("#text:dir(rtl)")


ROW = {"series": "=a,b", "time": "4", "forecast": -2, "lower": -4, "upper": 0.5}
FORECAST = {
    "data": [ROW, ROW | {"series": "c", "forecast": -3}],
    "past": [{"series": name, "start": "1", "values": [1, None, 0]} for name in ("=a,b", "c")],
    "report": ["Read it as one column"],
    "notes": ["too short"],
    "csv": "the,rows\n",
}


def test_a_file_is_forecast_as_a_chart_and_as_rows(page, server, tmp_path):
    server.become("forecast")
    server.say(FORECAST)
    page.open(server.address)
    (file := tmp_path / "past.csv").write_text("y\n1\n\n0\n")
    page.find("#file").send_keys(str(file))
    page.until(lambda: page.texts("footer"))
    assert server.bodies == [(file.read_bytes(), {"name": "past.csv"})]
    band = re.split("[ ,]", page.find("polygon").get_dom_attribute("points"))
    assert list(map(float, band[1::2])) == [20, 10, 100, 20]  # from 1 at the top to -4
    assert page.texts(".warnings, .report") == ["too short", "Read it as one column"]
    assert page.texts("th, td") == "time forecast lower upper 4 -2 -4 0.50000".split()
    page.find(".card select").send_keys("c")
    assert page.texts("td")[1] == "-3"
    folder = {"behavior": "allow", "downloadPath": str(tmp_path)}
    page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", folder)
    page.find("footer button + button").click()
    downloads = partial(tmp_path.glob, "forecast.csv")
    page.until(lambda: [path.read_text() for path in downloads()] == [FORECAST["csv"]])


def test_a_recording_is_drawn_with_its_truth_and_its_labels(page, server):
    trace = {"title": "fault", "truth": [0, None, 1], "predicted": [0, 1, 1]}
    server.become("signal")
    server.say({"data": [], "traces": [trace | {"labels": ["ok", MARKUP]}], "csv": ""})
    page.open(server.address)
    page.send("x")
    assert page.texts("svg text") == ["ok", MARKUP]
    assert page.texts("td") == ["1", "ok", "ok", "2", "", MARKUP, "3", MARKUP, MARKUP]
    assert page.find("path.predicted").get_dom_attribute("d") == "M0,100h0L50,0h0L100,0h0"


def test_a_refused_file_is_read_again_by_choices_that_last_for_it_alone(page, server, tmp_path):
    def refusal(flag, *choices):
        return {"error": {"message": "unclear", "param": flag, "choices": choices}}

    server.become("forecast")
    page.open(server.address)
    (file := tmp_path / "past.csv").write_bytes(content := "Größe\n1\n".encode("cp1252"))
    encoding = refusal("encoding", {"value": "cp1252", "meaning": "Windows"})
    server.say(encoding, refusal("frequency"), FORECAST, FORECAST)
    page.find("#file").send_keys(str(file))
    page.until(lambda: page.texts(".choices button") == ["Windows"])
    page.find(".choices button").click()
    page.until(lambda: page.texts("[aria-invalid]"))
    page.find("[aria-invalid]").send_keys("MS\n")
    page.until(lambda: page.texts("figure"))
    assert not page.texts(".failed, #trouble:not([hidden])")
    page.run(PASTE, "1,5\n2,5")
    page.send("")
    assert server.bodies[2:] == [
        (content, {"name": "past.csv", "encoding": "cp1252", "frequency": "MS"}),
        (b"sep=\t\n1,5\n2,5", {"name": "pasted text"}),
    ]


def test_a_file_or_a_paste_over_the_limit_is_refused_unsent(page, server, tmp_path):
    server.become("forecast")
    page.open(server.address)
    (file := tmp_path / "huge.csv").write_bytes(bytes(2**21 + 1))
    page.find("#file").send_keys(str(file))
    assert page.texts("#message")[0].startswith("huge.csv is over the server's limit of 2 MB")
    page.run(PASTE, "é" * (2**19 + 1))
    assert page.texts("#message")[0].startswith("That text is over")
    assert (page.draft, page.texts("article"), server.bodies) == ("", [], [])


def test_a_clip_is_recorded_or_dropped_on_a_phone_and_can_be_played(page):
    def use(address):
        page.open(address)
        page.set_microphone("granted")
        page.find("#record").click()
        page.until(lambda: page.texts("#record")[0].startswith("Finish (1"))
        page.find("#record").send_keys(" ")
        page.until(lambda: page.texts("footer"))
        soundfile.write(low := io.BytesIO(), tone(PITCHES["low"]), 8000, format="FLAC")
        page.run(DROP, list(low.getvalue()), "low.flac")
        page.until(lambda: len(page.texts("footer")) == 2)
        assert page.texts(".chosen span:first-child, #record") == ["high", "low", "Record"]
        page.until(lambda: page.find("audio").get_property("duration"))
        assert page.run("return document.documentElement.scrollWidth") <= 340
        page.driver.refresh()
        assert page.texts(".chosen span:first-child, audio") == ["high", "low"]

    async def main():
        async with client_of(api_of(FIXTURES / "format4" / "sound")) as client:
            await asyncio.to_thread(use, str(client.make_url("/")))

    asyncio.run(main())


def test_a_recording_is_the_unfiltered_sound_and_ends_at_the_limit(page, server):
    server.model |= {"reads_sound": True, "max_file_bytes": 50_000}
    server.say({"data": [{"predicted": 7}]})
    page.open(server.address)
    page.set_microphone("granted")
    page.find("#record").click()
    page.until(lambda: page.texts(".number") == ["7"])
    ((content, _),) = server.bodies
    samples, rate = soundfile.read(io.BytesIO(content))
    assert 49_000 < len(content) <= 50_000 and len(content) == 44 + 2 * len(samples)
    peak = np.abs(np.fft.rfft(samples)).argmax() * rate / len(samples)
    assert peak == pytest.approx(PITCHES["high"], rel=0.02)
    assert np.quantile(samples, 0.98) == pytest.approx(0.3, abs=0.02)


def test_the_page_says_why_it_has_no_microphone(page, server):
    server.model["reads_sound"] = True
    page.set_microphone("denied")
    for host, reason in [("127.0.0.1", "Allow it"), (INSECURE_HOST, "only on https or localhost")]:
        page.open(f"http://{host}:{server.server_port}")
        page.find("#record").click()
        page.until(page.find("#message").is_displayed)
        assert reason in page.find("#message").text and page.texts("#record") == ["Record"]
