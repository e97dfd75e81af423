"""Counters, gauges and histograms in shared memory, which `ringlet metrics` adds up for the host.

>>> samples = ringlet.metrics.Counter("samples_total", "Samples seen.", {"split": "train"})
>>> samples.add(64)
"""

from ringlet._core.metrics import Counter, Gauge, Histogram, job, set_job, text

__all__ = ["Counter", "Gauge", "Histogram", "job", "set_job", "text"]
