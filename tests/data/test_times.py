"""The times of messages, by which a long conversation is cut at its pauses."""

import pytest

from rnn7.data.readers.detection import conversations
from rnn7.data.reading import Reading
from rnn7.data.sources import locate
from tests.data.reading import write


def seconds_since_first(name, text):
    (conversation,) = conversations(locate(write(name, text)), Reading())
    return [message.time - conversation.messages[0].time for message in conversation.messages[1:]]


@pytest.mark.parametrize(
    "times",
    [
        ["12:05 AM", "1:05 AM", "11:35 AM", "12:05 PM", "1:05 PM", "11:05 PM"],
        ["12:05 a. m.", "1:05 a. m.", "11:35 a. m.", "12:05 p. m.", "1:05 p. m.", "11:05 p. m."],
        ["上午12:05", "上午1:05", "上午11:35", "下午12:05", "下午1:05", "下午11:05"],
        ["오전 12:05", "오전 1:05", "오전 11:35", "오후 12:05", "오후 1:05", "오후 11:05"],
        ["12:05 vorm.", "1:05 vorm.", "11:35 vorm.", "12:05 nachm.", "1:05 nachm.", "11:05 abends"],
        ["00:05", "01:05", "11:35", "12:05", "13:05", "23:05"],
    ],
)
def test_whatsapps_times_are_read_through_midnight_and_noon(times):
    text = "".join(f"3/4/24, {time} - {'AB'[n % 2]}: hi {n}\n" for n, time in enumerate(times))
    assert seconds_since_first("chat.txt", text) == [
        3600 * hours for hours in (1, 11.5, 12, 13, 23)
    ]


@pytest.mark.parametrize(
    ("name", "start", "decimal"), [("a.srt", "", ","), ("a.vtt", "WEBVTT\n\n", ".")]
)
def test_a_subtitles_time_is_in_seconds(name, start, decimal):
    cues = {"00:00:01": "Hello.", "00:00:04": "Who is it?", "01:02:01": "Me."}
    text = "".join(
        f"{n}\n{time}{decimal}000 --> {time}{decimal}900\n{cues[time]}\n\n"
        for n, time in enumerate(cues, 1)
    )
    assert seconds_since_first(name, start + text) == [3, 3720]
