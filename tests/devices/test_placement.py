from rnn7.devices.placement import operations
from tests.running import FIXTURES


def test_lines_from_a_compile_for_an_h100_are_named_by_layer_and_direction():
    hlo = (FIXTURES / "h100.hlo").read_text()
    assert [operation[:3] for operation in operations(hlo)] == [
        ("encoder/lstm0", "forward", "fusion"),
        ("attention", "gradient", "fusion"),
        ("all-reduce", "gradient", "all-reduce-start"),
        ("optimizer", "update", "fusion"),
    ]
