import sys
from importlib import import_module

peer = import_module(f"benchmarks.peers.on_{sys.argv[1]}")
if sys.argv[2] == "load":
    peer.load(sys.stdin.read().split())
else:
    peer.work()
