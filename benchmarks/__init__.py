"""`make bench`: Mirrordeck and its baselines against one emulator, in one run. See docs/performance.md."""
