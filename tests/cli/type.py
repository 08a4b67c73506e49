"""type.py SHELL...: types the lines of standard input at a shell's terminal, and shows the screen."""

import contextlib
import os
import pty
import signal
import sys

# Only a shell that hangs gets there.
TIME_LIMIT_SECONDS = 120

keys = sys.stdin.buffer.read() + b"exit\n"
shell, terminal = pty.fork()
if shell == 0:
    os.execvp(sys.argv[1], sys.argv[1:])
signal.alarm(TIME_LIMIT_SECONDS)

# Before its prompt, the shell is not editing lines yet.
screen = b""
while b"ready>" not in screen:
    screen += os.read(terminal, 4096)
os.write(terminal, keys)
with contextlib.suppress(OSError):
    while text := os.read(terminal, 4096):
        screen += text
sys.stdout.buffer.write(screen)
