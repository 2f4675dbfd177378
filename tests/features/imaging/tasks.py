"""Functions for the pool's tests to run in a child."""

import ctypes
import os
import sys
import time
from pathlib import Path


def pid_after(seconds):
    time.sleep(seconds)
    return os.getpid()


def spin():
    while True:
        pass


def loaded(*modules):
    return [module for module in modules if module in sys.modules]


def hang_holding_the_gil(pid_file):
    Path(pid_file).write_text(str(os.getpid()))
    ctypes.PyDLL(None).sleep(60)


def chatter():
    os.write(1, b"out")
    os.write(2, b"err")


class Awkward(Exception):
    def __init__(self, first, second):
        super().__init__(first + second)


def raise_awkwardly():
    raise Awkward("cannot be ", "rebuilt")
