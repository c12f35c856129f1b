"""What the tests of PyTorch models share."""

import pytest

from fuzzer.targets.target import find_mode


@pytest.fixture(scope="module")
def torch_aot(examiner_of):
    examiner = examiner_of("torch:aot_eager")
    examiner.session.start(find_mode(examiner.framework, "aot_eager"))  # so that each runner has Dynamo imported
    return examiner
