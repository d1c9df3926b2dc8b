"""What Prometheus reads. No label holds an ID or a cell's value."""

from itertools import product

import prometheus_client as prometheus
from prometheus_client.core import GaugeMetricFamily

from secure_vfl.service.label_party import LabelParty, Reply
from secure_vfl.stores.predictions import JOINT, SCORED_BY
from secure_vfl.tables.features.drift import TOLD

PREFIX = "secure_vfl"
SECONDS = 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5


def _gauge(name: str, meaning: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"{PREFIX}_{name}", meaning, labels=labels)


class Metrics:
    def __init__(self, side: LabelParty) -> None:
        self._side, self._registry = side, prometheus.CollectorRegistry()

        def counter(name: str, meaning: str, *labels: str) -> prometheus.Counter:
            return prometheus.Counter(name, meaning, labels, PREFIX, registry=self._registry)

        self.requests = counter("requests", "Requests for scores.", "status")
        self.faults = counter("faults", "Requests that a partner failed.", "fault", "party")
        self._rows = counter("rows", "Rows, by what scored them: joint, own or none.", SCORED_BY)
        self._cells = counter("cells", "Those that were empty, unseen or far.", "column", "doubt")
        self.seconds = prometheus.Histogram(
            f"{PREFIX}_request_seconds",
            "From a request for scores to its answer.",
            registry=self._registry,
            buckets=SECONDS,
        )
        prometheus.ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def count(self, reply: Reply) -> None:
        for score in reply.scores:
            usual = "none" if score["prediction"] is None else JOINT
            self._rows.labels(score.get(SCORED_BY, usual)).inc()
        for labels, count in reply.doubts.items():
            self._cells.labels(*labels).inc(count)

    def collect(self) -> list[GaugeMetricFamily]:
        side, served = self._side, self._side.served
        up = _gauge("up", "Whether the partners can be asked.")
        made = _gauge("table_timestamp_seconds", "When the table was made.", "model")
        flags = _gauge("partner_flag", "Of a partner's whole file.", "party", "flag")
        index = _gauge("stability_index", "Against training.", "of", "column")
        moved = _gauge("stability_flag", "Whether that is a marked change.", "of", "column")
        up.add_metric([], not side.trouble())
        if served:
            made.add_metric([served.part.run], side.served_since)
            for party, flag in product(served.flags, TOLD):
                flags.add_metric([party, flag], flag in served.flags[party])
        columns = {("column", name): x for name, x in side.monitor.of_columns().items()}
        for labels, stability in (columns | {("score", ""): side.monitor.of_the_score()}).items():
            if stability:
                index.add_metric(labels, stability.value)
                moved.add_metric(labels, stability.moved)
        return [up, made, flags, index, moved]

    def text(self) -> bytes:
        return prometheus.generate_latest(self._registry)
