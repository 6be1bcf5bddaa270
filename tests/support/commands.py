"""Runs the real `hdedge` command."""

import json
import subprocess
import sys
import time

HDEDGE = [sys.executable, "-m", "hdedge.cli"]


def hdedge(*arguments, status=0, command=HDEDGE, **options):
    options = {"input": "", "capture_output": True, "text": True, "timeout": 600} | options
    done = subprocess.run([*command, *map(str, arguments)], **options)
    assert done.returncode == status and "Traceback" not in done.stderr, done.stdout + done.stderr
    return done


def hdedge_json(*arguments, **options):
    return json.loads(hdedge(*arguments, "--json", **options).stdout)


def start_hdedge(*arguments, **options):
    command = [*HDEDGE, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def wait_for(condition, process, timeout=180):
    deadline = time.monotonic() + timeout
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)
