"""Assertions that several features' tests share."""

import pytest

from replication.common.errors import DomainError


def raises_domain_error(code, *, match=None):
    """Return a context manager that expects a `DomainError` with `code`, and a message that has the pattern `match`."""
    return pytest.raises(DomainError, match=match, check=lambda error: error.code == code)
