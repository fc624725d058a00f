"""The product's settings, cut off from whatever installation the shell describes."""

import atexit
import os
import shutil
import tempfile

for name in [name for name in os.environ if name.startswith(("MIRRORDECK_", "CELERY_", "NETAPP_"))]:
    del os.environ[name]
_data_directory = tempfile.mkdtemp(prefix="mirrordeck-tests-")
atexit.register(shutil.rmtree, _data_directory, ignore_errors=True)
os.environ.update(
    MIRRORDECK_DATA_DIR=_data_directory, DATABASE_URL=os.environ.get("TEST_DATABASE_URL", ""), REDIS_URL=""
)
# With no emulator set, the NetApp client would look for real credentials. A test that forgets one reaches nothing.
os.environ["NETAPP_EMULATOR_HOST"] = f"unix:{_data_directory}/no-emulator"

from dashboard.settings import *  # noqa: E402, F403

ALLOWED_HOSTS = ["testserver"]
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
