"""What carries programs and arrays to a runner."""

import io

import numpy as np
import pytest

from fuzzer.targets.child import protocol
from fuzzer.targets.target import find_mode
from tests.support.helpers import with_x


class Channel(io.BytesIO):
    sendall = io.BytesIO.write


@pytest.mark.parametrize("most", [7, 2**30])
def test_arrays_arrive_whole_and_the_next_message_is_left_unread(most):
    arrays = [np.arange(3, dtype="int8"), np.zeros((0, 2)), np.float32(2.5).reshape(()), np.arange(900.0)[::2]]
    channel = Channel()
    protocol.send(channel, {"number": 1}, arrays)
    protocol.send(channel, {"number": 2})
    channel.seek(0)
    header, received = protocol.receive(lambda count: channel.read(min(count, most)))
    assert header == {"number": 1}
    for ours, theirs in zip(arrays, received, strict=True):
        np.testing.assert_array_equal(theirs, ours, strict=True)
        assert theirs.flags.aligned and theirs.flags.writeable
    assert protocol.receive(channel.read) == ({"number": 2}, [])
    with pytest.raises(EOFError):
        protocol.receive(channel.read)


def test_empty_lines_inside_a_string_do_not_split_a_program(canary):
    outcome = canary.session.run(with_x("output(-x)"), canary.baseline, addition='\nANSWER = """a\n\n\nb"""')
    assert outcome.answer == "a\n\n\nb"


def test_equal_programs_share_no_code_and_keep_their_line_numbers(canary):
    addition = (
        "\n\n\nimport builtins, inspect\nearlier, builtins.kept = getattr(builtins, 'kept', None), call.__code__\n"
        "ANSWER = [earlier is call.__code__, inspect.getsource(call).split('(')[0]]"
    )
    for _ in range(2):
        outcome = canary.session.run(with_x("output(-x)"), find_mode(canary.framework, "clean"), addition=addition)
        assert outcome.answer == [False, "def call"]
