"""Selection of a benchmark's jobs by the words on its command line."""

import sys


def select_jobs(jobs, default=None):
    """Return the (word, job) items of the dict `jobs` that the command line names.

    Without arguments, return those whose words are in `default`, or all of them. Unknown words are
    ignored, because `make bench` passes the same words to several benchmarks.
    """
    words = sys.argv[1:] or default or jobs
    return [(word, job) for word, job in jobs.items() if word in words]
