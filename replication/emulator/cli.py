"""`mirrordeck emulator`: serves a fleet until SIGINT or SIGTERM."""

import argparse
import gc
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from replication.emulator.fleets import build_demo_fleet, build_large_fleet
from replication.emulator.server import Server

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def main(argv: list[str]) -> int:
    parser = _build_parser()
    options = parser.parse_args(argv)
    if options.projects and options.pairs is None:
        parser.error("--projects needs --pairs")
    for signal_number in _STOP_SIGNALS:
        signal.signal(signal_number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        cloud = build_demo_fleet() if options.pairs is None else build_large_fleet(options.pairs, options.projects or 1)
        if options.latency is not None:
            cloud.behaviour.latency = options.latency
        # Otherwise garbage collection of the fleet and Google's SDK takes a fifth of each call's CPU time.
        gc.freeze()
        gc.set_threshold(20_000)
        try:
            _serve_until_interrupted(Server(cloud, options.port, options.rest_port, options.host))
        except OSError as error:
            print(f"The emulator {error.strerror}. Change --host, --port or --rest-port.", file=sys.stderr)
            return 1
    return 0


def _serve_until_interrupted(server: Server) -> None:
    with server:
        try:
            print(f"NETAPP_EMULATOR_HOST={server.grpc_address}")
            print(f"NETAPP_EMULATOR_REST={server.rest_address}")
            print(f"MIRRORDECK_PROJECTS={','.join(server.cloud.projects)}", flush=True)
            while True:
                time.sleep(0.2)
        finally:
            # Ctrl-C reaches a whole process group, and a supervisor's SIGTERM follows during the shutdown.
            for signal_number in _STOP_SIGNALS:
                signal.signal(signal_number, signal.SIG_IGN)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mirrordeck emulator", description="Serve an emulator of Google Cloud NetApp Volumes."
    )
    parse_port = _build_range_parser(int, 0, 65535)
    parser.add_argument("--host", default="127.0.0.1", help="the address to listen on (default 127.0.0.1)")
    parser.add_argument("--port", type=parse_port, default=8789, help="gRPC; 0 picks a free one (default 8789)")
    parser.add_argument("--rest-port", type=parse_port, default=8790, help="REST and control (default 8790)")
    parser.add_argument("--pairs", type=_build_range_parser(int, 0, 1_000_000), help="generate a fleet, not the demo")
    parser.add_argument(
        "--projects", type=_build_range_parser(int, 1, 10_000), help="projects in that fleet (default 1)"
    )
    parser.add_argument("--latency", type=_build_range_parser(float, 0, 3600), help="seconds that each call takes")
    return parser


def _build_range_parser(parse: Callable[[str], float], minimum: int, maximum: int) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        if not minimum <= (value := parse(text)) <= maximum:
            raise argparse.ArgumentTypeError(f"must be from {minimum} to {maximum}")
        return value

    return parse_number
