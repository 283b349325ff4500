# SPDX-FileCopyrightText: 2027 The Independent CUDA Python contributors
# SPDX-License-Identifier: Apache-2.0

"""Line search in compiler listings of several megabytes. strstr() is several times faster than bytes.find()."""

from libc.string cimport strlen, strstr


def find_matching_lines(text: bytes, keywords: tuple[bytes, ...]) -> bytes:
    """Return the lines that contain any of `keywords`, in order, with a newline before and after each line.

    A keyword may contain a newline only as its first byte.
    """
    cdef bytes data = text
    cdef const char* text_start = data
    cdef const char* text_end = text_start + len(text)
    cdef const char* start
    cdef const char* end
    cdef const char* keyword
    lines = {}
    for keyword in keywords:
        end = text_start
        while end < text_end:
            start = strstr(end, keyword)
            if start == NULL:
                # strstr() stops at a NUL byte, which a header may contain.
                end += strlen(end) + 1
                continue
            end = start = start + 1
            while start > text_start and start[-1] != b"\n":
                start -= 1
            while end < text_end and end[0] != b"\n":
                end += 1
            lines[start - text_start] = start[:end - start]
    return b"\n".join([b"", *[lines[offset] for offset in sorted(lines)], b""])
