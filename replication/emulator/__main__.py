import sys

from replication.emulator.cli import main

sys.exit(main(sys.argv[1:]))
