from rnn7.devices.placement import operations
from tests.running import FIXTURES


def test_lines_from_a_compile_for_an_h100_are_named_by_layer_and_direction():
    found = [each[:3] for each in operations((FIXTURES / "h100.hlo").read_text())]
    assert found == [
        ("encoder/lstm0", "forward", "fusion"),
        ("attention", "gradient", "fusion"),
        ("all-reduce", "gradient", "all-reduce-start"),
        ("optimizer", "update", "fusion"),
    ]
