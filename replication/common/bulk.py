"""Bulk reads and writes in raw SQL. For a thousand pairs, the ORM's conversion of each value is most of the cost."""

from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import cache
from typing import TYPE_CHECKING

from django.db import DEFAULT_DB_ALIAS, connections, models, transaction
from django.db.models.expressions import RawSQL

from replication.common.serialization import get_json_decoder, to_json_text

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

# SQLite's driver accepts the values of these fields without conversion.
_UNCONVERTED_FIELD_TYPES = (models.TextField, models.CharField, models.IntegerField, models.BooleanField)


def build_in_subquery(values: Iterable[str]) -> RawSQL:
    """Return the right-hand side of an `__in` lookup that passes `values` as a single SQL parameter."""
    is_postgresql = connections[DEFAULT_DB_ALIAS].vendor == "postgresql"
    table_function = "json_array_elements_text(%s)" if is_postgresql else "json_each(%s)"
    return RawSQL(f"SELECT value FROM {table_function}", [to_json_text(list(values))])


def read_dataclasses[D: DataclassInstance, M: models.Model](
    dataclass_type: type[D], rows: models.QuerySet[M]
) -> list[D]:
    """Return `rows` as instances of `dataclass_type`, whose fields are named like the columns.

    The database encodes each row as JSON, which decodes faster than the ORM builds a model.
    """
    decode = get_json_decoder(dataclass_type).decode
    row_sql = _build_row_json_sql(dataclass_type, rows.model, connections[rows.db].vendor)
    return [decode(text) for text in rows.annotate(as_json=RawSQL(row_sql, ())).values_list("as_json", flat=True)]


@cache
def _build_row_json_sql[D: DataclassInstance, M: models.Model](
    dataclass_type: type[D], model: type[M], vendor: str
) -> str:
    columns = {field.name: f'"{model._meta.db_table}"."{field.name}"' for field in fields(dataclass_type)}
    if vendor == "postgresql":
        return f"SELECT row_to_json(selected)::text FROM (SELECT {', '.join(columns.values())}) selected"
    json_expressions = {"JSONField": "json({})", "DateTimeField": "{} || 'Z'"}
    key_value_pairs = (
        f"'{name}', " + json_expressions.get(model._meta.get_field(name).get_internal_type(), "{}").format(column)
        for name, column in columns.items()
    )
    return f"json_object({', '.join(key_value_pairs)})"


def bulk_insert[M: models.Model](model: type[M], rows: Iterable[M]) -> None:
    """Insert `rows`. Unlike `bulk_create`, this does not set their generated ids."""
    _write_rows(model, rows, [field.attname for field in model._meta.fields if field is not model._meta.auto_field])


def bulk_upsert[M: models.Model](model: type[M], rows: Iterable[M]) -> None:
    """Insert each row, or update every column of the existing row with its primary key."""
    primary_key = model._meta.pk.attname
    column_names = [field.attname for field in model._meta.fields]
    assignments = ", ".join(f'"{name}" = excluded."{name}"' for name in column_names if name != primary_key)
    _write_rows(model, rows, column_names, f'ON CONFLICT ("{primary_key}") DO UPDATE SET {assignments}')


def _write_rows[M: models.Model](
    model: type[M], rows: Iterable[M], column_names: Sequence[str], on_conflict_clause: str = ""
) -> None:
    records = [{name: getattr(row, name) for name in column_names} for row in rows]
    if not records:
        return
    connection = connections[DEFAULT_DB_ALIAS]
    table = f'"{model._meta.db_table}"'
    columns = ", ".join(f'"{name}"' for name in column_names)
    with transaction.atomic(savepoint=False), connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # A single statement: a process that is suspended in `executemany` is not idle, so it would keep the lock.
            select_sql = f"SELECT {columns} FROM json_populate_recordset(NULL::{table}, %s)"
            cursor.execute(
                f"INSERT INTO {table} ({columns}) {select_sql} {on_conflict_clause}", [to_json_text(records)]
            )
            return
        for field in model._meta.fields:
            if field.attname in column_names and not isinstance(field, _UNCONVERTED_FIELD_TYPES):
                for record in records:
                    if (value := record[field.attname]) is not None:
                        record[field.attname] = field.get_db_prep_save(value, connection)
        statement = (
            f"INSERT INTO {table} ({columns}) VALUES ({', '.join(['%s'] * len(column_names))}) {on_conflict_clause}"
        )
        cursor.executemany(statement, [list(record.values()) for record in records])
