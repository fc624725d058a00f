"""A working directory for real Terraform and the real Google provider. All their requests go to the emulator."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

PROVIDER_TEMPLATE = """\
provider "google" {{
  {alias}
  project                = "shop"
  access_token           = "not-a-token"
  netapp_custom_endpoint = "http://{address}/v1/"
  poll_interval          = "50ms"
}}
"""


class TerraformWorkspace:
    def __init__(self, directory, emulator_address):
        self.executable = shutil.which("terraform") or pytest.skip("terraform is not on PATH")
        # The installation path of conda-forge's terraform-provider-google.
        plugin_directory = Path(self.executable).resolve().parent.parent / "plugins"
        if not (provider_path := next(plugin_directory.glob("*/hashicorp/google/*/*/terraform-provider-*"), None)):
            pytest.skip(f"The Google provider is not in {plugin_directory}")
        self.directory = directory
        self._provider_path = provider_path
        aliases = ("", 'alias = "storage"')
        self.write_file(
            "provider.tf", "".join(PROVIDER_TEMPLATE.format(address=emulator_address, alias=alias) for alias in aliases)
        )
        self.environment = {
            "PATH": os.environ["PATH"],
            "HOME": str(directory),
            "TF_INPUT": "0",
            "TF_CLI_ARGS": "-no-color",
            "CHECKPOINT_DISABLE": "1",
            # Go's garbage collector and its idle threads would take a third of the CPU time.
            "GOGC": "off",
            "GOMEMLIMIT": "800MiB",
            "GOMAXPROCS": "1",
            "NO_GCE_CHECK": "true",
            **dict.fromkeys(["GCE_METADATA_HOST", "GCE_METADATA_IP", "GCE_METADATA_ROOT"], emulator_address),
            **dict.fromkeys(["HTTPS_PROXY", "HTTP_PROXY"], f"http://{emulator_address}"),
            "NO_PROXY": "127.0.0.1",
        }

    def __enter__(self):
        """Start one provider process for all commands, which needs no `init`. A start takes longer than a plan."""
        self._provider_process = subprocess.Popen(
            [self._provider_path, "-debug"],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )
        reattach_line = next(line for line in self._provider_process.stdout if "TF_REATTACH_PROVIDERS=" in line)
        self.environment["TF_REATTACH_PROVIDERS"] = reattach_line.split("'")[1]
        return self

    def __exit__(self, *_):
        self._provider_process.send_signal(signal.SIGINT)
        self._provider_process.communicate()

    def write_file(self, file_name, text):
        path = self.directory / file_name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def run_command(self, *arguments):
        options = {"cwd": self.directory, "env": self.environment, "capture_output": True, "text": True, "timeout": 200}
        result = subprocess.run([self.executable, *arguments], **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def create_plan(self, file_name="plan.json"):
        """Save a plan for `apply_plan`, write its JSON to `file_name`, and return Terraform's output."""
        output = self.run_command("plan", "-out=tfplan")
        self.write_file(file_name, self.run_command("show", "-json", "tfplan"))
        return output

    def apply_plan(self):
        return self.run_command("apply", "tfplan")
