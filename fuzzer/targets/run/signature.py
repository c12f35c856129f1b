"""Error text without what varies between two hits of one bug.

Exported scripts contain the source of these functions, so they may use only `re`, `signal` and each other.
"""

import re
import signal
from collections.abc import Callable


def headline(message: str) -> str:
    """Gives the exception's name, and the line of an error that says what went wrong."""
    lines = [line.strip() for line in message.splitlines() if line.strip()] or [""]
    name = lines[0].split(":")[0]
    # A C++ compiler's first complaint, or the cause that TensorFlow prints below a stack trace.
    causes = [line.split(" error: ", 1)[1] for line in lines if re.search(r":\d+: (fatal )?error: ", line)]
    if lines[0].endswith("Graph execution error:"):
        causes += [line for line in lines[1:] if not line.startswith(("Detected at node", "File ", "<stack"))]
    if lines[0].endswith("Traceback (most recent call last):"):  # MXNet's, of its C++ code
        causes += [re.sub(r"^\w*Error: ", "", line) for line in lines[1:] if not re.match(r"File |\[bt\]", line)]
    if lines[0].endswith("BadOptimization Error"):  # Theano's, whichever rewrite it was
        causes += [line[len("Reason:") :].strip() for line in lines if line.startswith("Reason:")]
    if causes:
        return f"{name}: {causes[0]}"
    return " ".join(lines[:2]) if lines[0].endswith(":") else lines[0]


def telling_line(message: str, trace: str) -> str:
    """Gives the headline, with the real cause in place of the words that Dynamo has for every cause."""
    text = headline(message).partition(" Set TORCHDYNAMO_VERBOSE")[0]
    text = re.sub(r"This higher order operator doesn't work unless .*? Got graph break/error: ", "", text)
    cause = re.search(r"FX node with fake tensors: .*?: got (\w+)\(['\"]?(.*?)['\"]?\)$", trace, re.MULTILINE)
    return f"{text.split(':')[0]}: {cause[1]}: {cause[2]}" if cause and text.endswith("fake tensor call") else text


def blanked_name(word: str) -> str:
    """Gives "N" for a generated name such as buf12, and the op's name for a word such as conv2d_3."""
    name = re.sub(r"(_\d+)+$", "", word)  # compilers number the uses of an op
    inner_digit = r"(?!tmp)[a-z]*[1-3][a-z]+"  # conv2d, log1p, col2im
    last_digit = r"atan2|(log|exp|logaddexp|i?r?fft)2|(log|exp)10|expm1|relu6|[ijyk][01]e|l[12]"
    parts = [part for part in name.split("_") if re.search(r"\d", part)]
    is_op = parts and len(name) > 3 and all(re.fullmatch(f"{inner_digit}|{last_digit}", part) for part in parts)
    return name if is_op else "N"


def signature(message: str, trace: str = "") -> str:
    """Gives the part of an error's text that is the same for every hit of its bug."""
    return blanked(telling_line(message, trace), trace, blanked_name)


def blanked(text: str, trace: str, name_for: "Callable[[str], str]") -> str:
    """Takes generated names, numbers, shapes and dtypes out of a line. An error with no text gets its top frame.

    `name_for` says what becomes of a word that has a digit in it.
    """
    frame = r'^ *File "(?:.*/)?(.*)", line \d+, in (\w+)$'
    if re.fullmatch(r"(\w+: ?)+", text) and (frames := re.findall(frame, trace, re.MULTILINE)):
        text += " in {1} of {0}".format(*frames[-1])
    for pattern, blank in [
        (r"Detected unsupported operations when trying to compile graph \S+ on (\w+: \w+).*", r"no kernel on \1"),
        (r"ir\.Op\(span.*?support_level=\d+\)|T\.te\.tensor_load.*", "op"),
        (r"\{\{.*?\}\}|__inference_\w+(\[.*?\])?|/[\w./-]{8,}", ""),
        (r"\b(DT_\w+|(torch\.|c10::|at::|u)?(b?float|int|bool|half|double|long|char|short)\d*(_t)?)\b", "T"),
        (r"\b(pred|[suf]\d+|bf16|Half|BFloat16|Float|Double|Long|Int|Short|Char|Byte|Bool)\b", "T"),
        (r"\b((un)?signed T|T T)\b", "T"),
    ]:
        text = re.sub(pattern, blank, text)
    varying = r"(\b[a-z]\w*\d\w*)|0x[0-9a-f]+|-?\b\d[\d.e+-]*|\b(inf|nan|True|False|[lg]v)\b|'x'"
    text = re.sub(varying, lambda match: name_for(match[1]) if match[1] else "N", text)
    text = re.sub(r"[(\[{][NT, ?]*[)\]}]", "[]", text)
    return " ".join(text.split())[:160]


def crash_cause(status: int, log: str) -> tuple[str, str]:
    """Gives a crash's message and signature. Only a failed assertion has a signature, which tells crashes apart."""
    cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    check = re.search(r"(Check failed|Assertion|terminate called|LLVM ERROR).*", log)
    return (f"{cause}: {check[0]}", signature(f"{cause}: {check[0]}")) if check else (cause, "")
