"""Decoding stored JSON."""

import msgspec
import pytest

from replication.common.serialization import StoredFormatError, decode_document


class Wave(msgspec.Struct):
    requires_manual_start: bool = msgspec.field(default=False, name="pause")


def test_struct_is_decoded_from_its_stored_keys():
    assert decode_document(list[Wave], [{"pause": True}]) == [Wave(requires_manual_start=True)]


def test_struct_rejects_a_python_field_name_that_is_not_its_stored_key():
    with pytest.raises(StoredFormatError):
        decode_document(list[Wave], [{"requires_manual_start": True}])
