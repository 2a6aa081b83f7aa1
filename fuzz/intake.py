"""Fuzz the compiled reader under sanitizers: whatever is done to its sockets, every byte comes out in order.

python fuzz/intake.py [--seconds 300] [--seed 0]

It builds the module with gcc twice: for addresses and undefined behaviour, and for races. Its input is a
sequence of calls and not a text, so seeded draws take the place of a fuzzer that follows coverage.
"""

import argparse
import contextlib
import itertools
import os
import random
import select
import socket
import struct
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[1] / "loadgen/paircard_loadgen/wire/_intake.c"
SANITIZERS = {"address,undefined": "libasan.so", "thread": "libtsan.so"}
OPTIONS = {"ASAN_OPTIONS": "detect_leaks=0", "TSAN_OPTIONS": "halt_on_error=1", "PYTHONMALLOC": "malloc"}
SUFFIX = b"}\n\n\r\n"
OPEN = -1
SO_TIMESTAMPNS = 35
SIZES = (0, 1, 4, 5, 300, 300, 300, 1024, 65531, 65536, 65537, 400_000)


class Stream:
    """A connection on loopback, and the bytes that the reader still owes of it."""

    def __init__(self, thread, listener, generator):
        self.thread = thread
        self.generator = generator
        self.unread = bytearray()
        self.ended = OPEN
        self.client = socket.create_connection(listener.getsockname())
        self.server, _ = listener.accept()
        self.fd = self.client.fileno()
        self.client.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, generator.randrange(2))
        self.server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.server.setblocking(False)
        thread.add(self.fd, self.room())

    def room(self):
        return self.generator.choice((-1, 0, 1, 2, 100, 2**62))

    def send(self):
        data = self.generator.randbytes(self.generator.choice(SIZES)) + self.generator.choice(
            (SUFFIX, SUFFIX, SUFFIX[1:])
        )
        with contextlib.suppress(BlockingIOError):
            self.unread += data[: self.server.send(data)]

    def take(self):
        reads, times, plain, _, self.ended = self.thread.take(self.fd, self.room(), 0.0)
        joined = b"".join(reads)
        assert self.unread.startswith(joined), "bytes were lost, doubled or changed"
        del self.unread[: len(joined)]
        assert len(times) == len(reads)
        assert all(abs(stamp - time.time()) < 600 for stamp in times)
        assert plain == len(list(itertools.takewhile(lambda read: read.endswith(SUFFIX), reads)))

    def drop(self):
        self.thread.remove(self.fd)
        for end in (self.client, self.server):  # With a reset, so that no port is left waiting.
            with contextlib.suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            end.close()


def answer_bell(thread, streams):
    while (fd := thread.next_ringing()) >= 0:
        streams[fd].take()


def end(thread, streams, stream, reset):
    """The bell alone must lead to the end of the stream."""
    stream.server.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    stream.server.close()
    while stream.ended == OPEN:
        assert select.select([thread], [], [], 30)[0], "the bell did not ring"
        answer_bell(thread, streams)
    if not reset:
        assert stream.ended == 0, "an orderly end was taken for an error"
        assert not stream.unread, "the end came before the last bytes"


def misuse(thread, streams, generator):
    fd = generator.choice((-1, -(2**31), 2**31 - 1, 5000, thread.fileno() + 1))
    assert thread.take(fd, 1, 0.0) == ([], [], 0, False, OPEN)
    thread.remove(fd)
    for taken in (fd, *list(streams)[:1]):
        with contextlib.suppress(OSError):
            thread.add(taken, 1)
            raise AssertionError(f"{taken} was added")


def exercise_reader(reader_type, listener, generator):
    thread = reader_type(SUFFIX)
    streams = {}
    for _ in range(generator.choice((1, 20, 600))):
        stream = generator.choice(list(streams.values())) if streams else None
        step = generator.randrange(20)
        if not stream or step < 2:
            count = generator.choice((1,) * 30 + (150,))
            opened = [Stream(thread, listener, generator) for _ in range(count)]
            streams |= {stream.fd: stream for stream in opened}
        elif step < 13:
            stream.send()
        elif step < 15:
            stream.take()
        elif step == 15:
            answer_bell(thread, streams)
        elif step == 16:
            misuse(thread, streams, generator)
        else:
            if step > 17:
                end(thread, streams, stream, reset=step == 19)
            streams.pop(stream.fd).drop()
        if len(streams) > 300:
            break
    if generator.randrange(2):  # Otherwise it ends with its last reference.
        thread.close()
        misuse(thread, streams, generator)
        assert thread.next_ringing() == -1
    for stream in streams.values():
        stream.drop()


def fuzz(seconds, first_seed):
    from _intake import ReadingThread

    deadline = time.monotonic() + seconds
    seed = first_seed
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptors = len(os.listdir("/proc/self/fd"))
        while time.monotonic() < deadline:
            print(f"\rseed {seed}", end="", flush=True)
            exercise_reader(ReadingThread, listener, random.Random(seed))
            assert len(os.listdir("/proc/self/fd")) == descriptors, "a descriptor was left open"
            seed += 1
    print(f"\r{seed - first_seed} readers, no fault")


def fixed_addresses():
    """Older sanitizers cannot start where addresses are drawn from a wide range. A container may insist."""
    return [] if subprocess.call(["setarch", "-R", "true"]) else ["setarch", "-R"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="for each build")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--built", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.built:
        return fuzz(options.seconds, options.seed)
    for sanitizer, runtime in SANITIZERS.items():
        print(f"== {sanitizer}", flush=True)
        flags = (
            f"-g -O1 -Wall -Werror -shared -fPIC -pthread -fsanitize={sanitizer} -fno-sanitize-recover=all"
        )
        library = subprocess.check_output(["gcc", f"-print-file-name={runtime}"], text=True).strip()
        with tempfile.TemporaryDirectory() as built:
            include = f"-I{sysconfig.get_path('include')}"
            subprocess.run(["gcc", *flags.split(), include, SOURCE, "-o", f"{built}/_intake.so"], check=True)
            settings = OPTIONS | {"LD_PRELOAD": library, "PYTHONPATH": built}
            launcher = [*fixed_addresses(), "env", *(f"{name}={value}" for name, value in settings.items())]
            if code := subprocess.call([*launcher, sys.executable, __file__, *sys.argv[1:], "--built"]):
                sys.exit(code)
    return None


if __name__ == "__main__":
    main()
