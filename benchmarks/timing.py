"""Timing of a run through each interface."""

import json
import resource
import subprocess
import sys
import threading
import time
from typing import NamedTuple
from unittest import mock

import gis
import session
from synthetic_inputs import time_call


class Measurement(NamedTuple):
    seconds: float
    peak: float  # the maximum resident memory of the process, in MB
    cancel: float  # the longest time, in seconds, between two cancellation checks of a thread
    rmse: float


def time_processing_runs(algorithm, *runs):
    """Call `processing.run` with each set of parameters in turn, in one new process."""
    # A forking shell keeps the child from inheriting this process's peak memory.
    command = ["sh", "-c", '"$@"; exit', "sh", sys.executable, __file__, algorithm]
    process = subprocess.run(
        [*command, json.dumps(runs, default=str)], capture_output=True, text=True
    )
    if process.returncode:
        raise SystemExit(f"{algorithm} failed:\n{process.stderr[-2000:]}")
    return [Measurement(*json.loads(line)) for line in process.stdout.splitlines()]


def time_qgis_process(algorithm, parameters):
    """Return the seconds of one command, with the start of QGIS but not the plugin's activation."""
    run, seconds = subprocess.run, []

    def run_timed(*arguments, **options):
        duration, process = time_call(lambda: run(*arguments, **options), 1)
        seconds.append(duration)
        return process

    options = [
        f"--{name}={item}"
        for name, value in parameters.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    with mock.patch.object(subprocess, "run", run_timed):
        process = session.run_qgis_process("run", f"fuzzysurface:{algorithm}", *options)
    if process.returncode:
        raise SystemExit(f"qgis_process failed on {algorithm}:\n{process.stderr[-2000:]}")
    return seconds[-1]


def time_core_call(function):
    from fuzzysurface.core.threads import serial_blas

    with serial_blas():
        return time_call(function, 1)[0]


def measure_run(algorithm, parameters):
    """Run `algorithm` in this process, and return its `Measurement`."""
    last_checks, longest = {}, [0.0]

    class LatencyFeedback(gis.QgsProcessingFeedback):
        def isCanceled(self):
            now, thread = time.perf_counter(), threading.current_thread()
            longest[0] = max(longest[0], now - last_checks.get(thread, now))
            last_checks[thread] = now
            return False

    # The time before the first check and after the last also counts.
    feedback = LatencyFeedback()
    feedback.isCanceled()
    seconds, result = time_call(lambda: gis.run_algorithm(algorithm, feedback, **parameters), 1)
    feedback.isCanceled()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Measurement(seconds, peak, longest[0], result.get("RMSE") or 0)


if __name__ == "__main__":
    for item in json.loads(sys.argv[2]):
        print(json.dumps(measure_run(sys.argv[1], item)), flush=True)
