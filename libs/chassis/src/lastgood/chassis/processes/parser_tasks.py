"""What a parser's process does; see lastgood.chassis.processes.parsers."""

import pickle
import sys
from base64 import b64encode

from lastgood.chassis.errors import Problem

# A level of nesting in SQL takes a parser some twenty calls.
sys.setrecursionlimit(5000)


def call(pickled: bytes, progress: object) -> str:
    function, arguments = pickle.loads(pickled)
    try:
        answer = pickle.dumps((function(*arguments), None))
    except Problem as problem:
        answer = pickle.dumps((None, (type(problem), vars(problem))))
    return b64encode(answer).decode()
