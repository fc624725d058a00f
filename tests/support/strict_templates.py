"""A pytest plugin that fails any test in which a template reads an undefined variable or attribute.

Django's `string_if_invalid` does not cover `{% if %}`, `{% for %}` or `{% with %}`, so this wraps the lookup itself.
A missing dictionary key and an attribute of None are allowed: templates use both for optional values.
"""

from collections.abc import Mapping
from unittest import mock

import pytest
from django.template.base import Variable, VariableDoesNotExist


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    undefined_variables = set()
    resolve_lookup = Variable._resolve_lookup

    def resolve_and_record(variable, context):
        try:
            return resolve_lookup(variable, context)
        except VariableDoesNotExist as error:
            _, container = error.params
            template = context.render_context.template
            is_optional = container is None or isinstance(container, Mapping)
            if not is_optional and "site-packages" not in template.origin.name:
                undefined_variables.add(f"{variable.var} (rendering {template.origin.template_name})")
            raise

    with mock.patch.object(Variable, "_resolve_lookup", resolve_and_record):
        result = yield
    if undefined_variables:
        pytest.fail(f"Undefined template variables: {', '.join(sorted(undefined_variables))}", pytrace=False)
    return result
