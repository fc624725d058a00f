"""The Compose file never starts an empty database next to, or instead of, the volume of release 0.1.0."""

from pathlib import Path

import yaml


def test_postgres_service_meets_conditions_of_image_check_for_old_data():
    # The image exits if PGDATA has its default value and /var/lib/postgresql/PG_VERSION exists. Release 0.1.0 stored
    # that file at the root of the volume `mirrordeck_postgres`. See https://github.com/docker-library/postgres/pull/1259.
    compose = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())
    service = compose["services"]["postgres"]

    assert compose["name"] == "mirrordeck"
    assert compose["volumes"]["postgres"] is None
    assert service["volumes"] == ["postgres:/var/lib/postgresql"]
    assert "PGDATA" not in service["environment"]
    assert "entrypoint" not in service
