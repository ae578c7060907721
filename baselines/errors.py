"""The root exception for problems that the user can put right."""

import errno
import os

_FULL_DISK_CODES = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# TensorFlow, GDAL and SQLite pass on only the words.
_FULL_DISK_WORDS = (*map(os.strerror, _FULL_DISK_CODES), "database or disk is full")


class UserError(Exception):
    """Bad input or settings. The message is one line and names the remedy."""


def is_full_disk(error: BaseException) -> bool:
    by_code = isinstance(error, OSError) and error.errno in _FULL_DISK_CODES
    return by_code or any(words in str(error) for words in _FULL_DISK_WORDS)
