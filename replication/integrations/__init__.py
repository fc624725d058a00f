"""All network I/O: Google Cloud, notification services and the emulator. Nothing here imports Django."""
