"""Reading a file that may have been compressed, or saved again by an editor or a Windows shell."""

import codecs
import gzip
import io
from collections.abc import Iterator
from typing import IO, cast


def text_lines(raw: IO[bytes]) -> Iterator[str]:
    stream = io.BufferedReader(cast(io.RawIOBase, raw))
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = io.BufferedReader(cast(io.RawIOBase, gzip.GzipFile(fileobj=stream)))
    start = stream.peek(2)[:2]
    if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        encoding = "utf-16"
    elif b"\0" in start:
        encoding = "utf-16-be" if start[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    yield from io.TextIOWrapper(stream, encoding)
