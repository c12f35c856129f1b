"""An ONNX Runtime finding as a model file."""

from corpus.store.finding import Finding
from fuzzer.errors import InputError
from fuzzer.targets.run.session import Session

_SAVING = """
def run(calls):
    feeds = {f"input_{at}": to_tensor(*argument) for at, argument in enumerate(calls[0])}
    return [[("uint8", np.frombuffer(model_proto(feeds).SerializeToString(), "uint8"))]]
"""


def onnx_bytes(finding: Finding, session: Session) -> bytes:
    """The very model that was run. Its inputs are input_0, input_1 and so on, with the first call's shapes."""
    outcome = session.run(finding.parsed, session.framework.baseline, addition=_SAVING)
    if outcome.status != "ran":
        raise InputError(f"finding {finding.id} cannot be written as a model: {outcome.message}")
    return outcome.calls[0][0].tobytes()
