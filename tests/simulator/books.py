"""The providers' settlement files, which may be out of date by the time that they are read."""

from pathlib import Path
from tempfile import TemporaryDirectory

from payments_worker.sandbox.settlement import settlement_csv
from payments_worker.services.settlement.reading import FileReport
from payments_worker.services.settlement.reconcile import calendar_of, reconcile

from .sorts import DAY, HOUR, MINUTE, SORTS


class Books:
    def __init__(self, episode):
        self.episode = episode
        for name, sort in SORTS.items():
            # Where the books always had the last word, they would hide what the inquiries get wrong.
            if not sort.has_inquiry or episode.random.random() < 0.3:
                episode.later(episode.random.uniform(3 * MINUTE, 8 * MINUTE), self.write, name)
                episode.later(episode.random.choice((6 * HOUR, 13 * DAY)), self.write, name)

    def write(self, names):
        episode = self.episode
        for name in names:
            text = settlement_csv(episode.providers[name].ledger)
            if text.count("\n") > 1:
                episode.later(episode.random.uniform(0, 8 * MINUTE), self.read, (name, text))

    def read(self, files):
        core = self.episode.core
        for name, text in files:
            with TemporaryDirectory() as folder:
                path = Path(folder, "settlement.csv")
                path.write_text(text)
                report = FileReport(path, core.adapters[name].settings.settlement, calendar_of(core, name))
                self.episode.counts["resolved by settlement"] += reconcile(core, name, report).resolved
