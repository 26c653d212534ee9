"""Runs a module with a wrong wall clock: skewed.py SECONDS MODULE ARGUMENTS."""

import runpy
import sys
import time

import time_machine

time_machine.travel(time.time() + float(sys.argv[1])).start()
del sys.argv[:2]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
