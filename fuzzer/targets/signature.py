"""Error text without what varies between two hits of one bug.

Exported scripts contain the source of these functions, so they may use only `re`, `signal` and each other.
"""

import re
import signal


def signature(message: str) -> str:
    """The telling line of an error, with its names, numbers, shapes and dtypes blanked."""
    lines = [line.strip() for line in message.splitlines() if line.strip()] or [""]
    # A C++ compiler's first complaint, or the cause that TensorFlow prints below a stack trace.
    causes = [line.split(" error: ", 1)[1] for line in lines if re.search(r":\d+: (fatal )?error: ", line)]
    causes += [lines[at - 1] for at, line in enumerate(lines) if at and line.startswith("[[")]
    first = " ".join(lines[:2]) if lines[0].endswith((":", "raised:")) else lines[0]
    text = f"{lines[0].split(':')[0]}: {causes[0]}" if causes else first
    for pattern, blank in [
        (r"\{\{.*?\}\}|__inference_\w+(\[.*?\])?|/[\w./-]{8,}", ""),
        (r"\b(DT_\w+|(torch\.|c10::|at::|u)?(b?float|int|bool|half|double|long|char|short)\d*(_t)?)\b", "T"),
        (r"\b(pred|[suf]\d+|bf16|Half|BFloat16|Float|Double|Long|Int|Short|Char|Byte|Bool)\b", "T"),
        (r"\b((un)?signed T|T T)\b", "T"),
        (r"0x[0-9a-f]+|-?\b\d[\d.e+-]*|\b[a-z]\w*\d\w*|\b(inf|nan)\b", "N"),
        (r"[(\[{][NT, ?]*[)\]}]", "[]"),
        (r"\s+", " "),
    ]:
        text = re.sub(pattern, blank, text)
    return text.strip()[:160]


def crash_cause(status: int, log: str) -> tuple[str, str]:
    """A message and a signature. Only a failed assertion has one, since its place tells one crash from another."""
    cause = signal.Signals(-status).name if status < 0 else f"exit status {status}"
    check = re.search(r"(Check failed|Assertion|terminate called|LLVM ERROR).*", log)
    return (f"{cause}: {check[0]}", signature(f"{cause}: {check[0]}")) if check else (cause, "")
