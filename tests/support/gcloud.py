"""The environment that points the real gcloud at the emulator."""

import os


def build_gcloud_environment(address, config_directory):
    """Route all traffic to `address`, because gcloud probes for a metadata server even with that check disabled."""
    return {
        **{name: os.environ[name] for name in ("PATH", "CLOUDSDK_PYTHON") if name in os.environ},
        "HOME": str(config_directory),
        "CLOUDSDK_CONFIG": str(config_directory),
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_NETAPP": f"http://{address}/",
        "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_PROMPTS": "1",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "NO_GCE_CHECK": "true",
        **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"], address),
        **dict.fromkeys(["HTTPS_PROXY", "https_proxy"], f"http://{address}"),
        **dict.fromkeys(["NO_PROXY", "no_proxy"], "127.0.0.1"),
    }
