"""The times of messages, by which a long conversation is cut at its pauses."""

import pytest

from rnn7.data.readers.detection import conversations
from rnn7.data.reading import Reading
from rnn7.data.sources import locate
from tests.data.reading import write


def gaps(name, text):
    (found,) = conversations(locate(write(name, text)), Reading())
    return [each.time - found.messages[0].time for each in found.messages[1:]]


@pytest.mark.parametrize(
    "clocks",
    [
        ["12:05 AM", "1:05 AM", "11:35 AM", "12:05 PM", "1:05 PM", "11:05 PM"],
        ["12:05 a. m.", "1:05 a. m.", "11:35 a. m.", "12:05 p. m.", "1:05 p. m.", "11:05 p. m."],
        ["上午12:05", "上午1:05", "上午11:35", "下午12:05", "下午1:05", "下午11:05"],
        ["오전 12:05", "오전 1:05", "오전 11:35", "오후 12:05", "오후 1:05", "오후 11:05"],
        ["12:05 vorm.", "1:05 vorm.", "11:35 vorm.", "12:05 nachm.", "1:05 nachm.", "11:05 abends"],
        ["00:05", "01:05", "11:35", "12:05", "13:05", "23:05"],
    ],
)
def test_whatsapps_clock_is_read_through_midnight_and_noon(clocks):
    text = "".join(f"3/4/24, {it} - {'AB'[n % 2]}: hi {n}\n" for n, it in enumerate(clocks))
    assert gaps("chat.txt", text) == [3600 * hours for hours in (1, 11.5, 12, 13, 23)]


@pytest.mark.parametrize(
    ("name", "start", "mark"), [("a.srt", "", ","), ("a.vtt", "WEBVTT\n\n", ".")]
)
def test_a_subtitles_time_is_in_seconds(name, start, mark):
    cues = {"00:00:01": "Hello.", "00:00:04": "Who is it?", "01:02:01": "Me."}
    text = "".join(
        f"{n}\n{it}{mark}000 --> {it}{mark}900\n{cues[it]}\n\n" for n, it in enumerate(cues, 1)
    )
    assert gaps(name, start + text) == [3, 3720]
