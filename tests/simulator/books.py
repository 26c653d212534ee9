"""The providers' settlement files, which may be out of date by the time that they are read, or wrong."""

from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory

from payments_worker.sandbox.settlement import settlement_csv
from payments_worker.services.settlement.reading import FileReport
from payments_worker.services.settlement.reconcile import calendar_of, reconcile
from payments_worker.services.settlement.undo import undo

from .sorts import DAY, HOUR, MINUTE, SORTS

_WRONG_ROWS = 8


class Books:
    def __init__(self, episode):
        self.episode, self.random = episode, episode.random
        for name, sort in SORTS.items():
            # Where the books always had the last word, they would hide what the inquiries get wrong.
            if not sort.has_inquiry or self.random.random() < 0.3:
                episode.later(self.random.uniform(3 * MINUTE, 8 * MINUTE), self.write, name)
                episode.later(self.random.choice((6 * HOUR, 13 * DAY)), self.write, name)
            for handler in (self.read_in_wrong_units, self.read_wrong_file):
                if episode.happens(0.35):
                    episode.later(self.random.uniform(3 * MINUTE, 12 * MINUTE), handler, name, mortal=False)

    def write(self, names):
        for name in names:
            header, *rows = settlement_csv(self.episode.providers[name].ledger).splitlines()
            if rows:
                self.episode.later(self.random.uniform(0, 8 * MINUTE), self.read, (name, [header, *rows]))

    def read(self, files):
        for name, lines in files:
            self.episode.counts["resolved by settlement"] += self._reconcile(name, lines).resolved

    def read_in_wrong_units(self, names):
        """Minor units are read as major. The same rows come again later, as they should be."""
        for name in names:
            header, *rows = settlement_csv(self.episode.providers[name].ledger).splitlines()
            cells = [row.split(",") for row in rows[:_WRONG_ROWS]]
            wrong = [",".join([key, str(Decimal(amount) * 100), *rest]) for key, amount, *rest in cells]
            if wrong:
                self.episode.counts["files in the wrong units"] += 1
                self._misread(name, [header, *wrong], "units")
                self.episode.later(self.random.uniform(0, 10 * MINUTE), self.write, name)

    def read_wrong_file(self, names):
        """A list of what was sent is taken for a list of what was paid, until someone undoes it."""
        for name in names:
            stories = self.episode.stories.values()
            sent = [(key, story) for story in stories for key, own in story.sent.items() if own == name]
            rows = [
                f"{key},{Decimal(story.debt.amount_minor).scaleb(-2)},EUR,SUCCESS"
                for key, story in self.random.sample(sent, min(len(sent), _WRONG_ROWS))
            ]
            if rows:
                run = self._misread(name, ["transaction_id,amount,currency,status", *rows], "file")
                self.episode.later(self.random.uniform(0, 10 * MINUTE), self.undo, run.id)

    def undo(self, run_ids):
        for run_id in run_ids:
            undo(self.episode.core, run_id, "oncall", "the wrong file")
            self.episode.counts["wrong files undone"] += 1

    def _misread(self, name, lines, fault):
        for line in lines[1:]:
            transaction_id = line.partition(",")[0]
            self.episode.story_of(transaction_id).misfiled.add((transaction_id, fault))
        return self._reconcile(name, lines)

    def _reconcile(self, name, lines):
        core = self.episode.core
        with TemporaryDirectory() as folder:
            path = Path(folder, "settlement.csv")
            path.write_text("\n".join(lines))
            report = FileReport(path, core.adapters[name].settings.settlement, calendar_of(core, name))
            return reconcile(core, name, report)
