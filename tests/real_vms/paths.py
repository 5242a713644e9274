"""Usage: python paths.py SECONDS

Calls its functions in many orders and by many means. Each function notes the path by which it was
reached, and at the end the program prints them all: no other stack of these functions is true.
"""

import functools
import os
import random
import sys
import threading
import time

seen = set()


def note(path):
    seen.add(path)
    return path


def leaf(path):
    note(path + ";leaf")
    total = 0
    for i in range(20):
        total += i * i
    return total


def direct(path, choices):
    return step(note(path + ";direct"), choices)


def through_c(path, choices):
    return functools.reduce(step, [choices], note(path + ";through_c"))


def generator(path, choices):
    path = note(path + ";generator")
    for _ in range(2):
        yield step(path, choices)


def iterates(path, choices):
    total = 0
    for value in generator(note(path + ";iterates"), choices):
        total += value
    return total


def raises(path, choices):
    raise ValueError(step(note(path + ";raises"), choices))


def catches(path, choices):
    try:
        return raises(note(path + ";catches"), choices)
    except ValueError as error:
        return error.args[0]


class Made:
    def __init__(self, path, choices):
        self.value = step(note(path + ";Made.__init__"), choices)


def makes(path, choices):
    return Made(note(path + ";makes"), choices).value


async def größe(path, choices):
    return step(note(path + ";größe"), choices)


def awaits(path, choices):
    try:
        größe(note(path + ";awaits"), choices).send(None)
    except StopIteration as stop:
        return stop.value


WAYS = [direct, through_c, iterates, catches, makes, awaits]


def step(path, choices):
    path = note(path + ";step")
    return WAYS[choices[0]](path, choices[1:]) if choices else leaf(path)


def run(plans, stop):
    path = note("run")
    while time.process_time() < stop:
        for choices in plans:
            step(path, choices)


def main():
    chooser = random.Random(1)
    plans = [[chooser.randrange(len(WAYS)) for _ in range(i % 5)] for i in range(30)]
    stop = time.process_time() + float(sys.argv[1])
    other = threading.Thread(target=run, args=(plans, stop))
    other.start()
    run(plans, stop)
    other.join()
    for path in seen | {path + ";note" for path in seen}:
        os.write(1, f"{path}\n".encode())


main()
