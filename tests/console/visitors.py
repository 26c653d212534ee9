"""Visiting the console over HTTP, and situations to find there."""

import html
import re
from datetime import timedelta

from fastapi.testclient import TestClient

from payments_worker.api.app import create_app
from payments_worker.console.app import mount_console
from payments_worker.services.inbound import intake
from payments_worker.services.settlement.reading import FileReport
from payments_worker.services.settlement.reconcile import calendar_of, reconcile
from payments_worker.services.work import sweep

PAGES = ["/", "/search", "/focused", "/cases", "/settlement", "/providers"]


def console_app(core):
    app = create_app(core)
    mount_console(app)
    return app


def hidden_fields(response):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', response.text)
    return {name: html.unescape(value) for name, value in found}


def text_of(response):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", response.text)).split())


def leave_unknown(world, ids, **fields):
    """Report these while their provider gives no answers."""
    world.providers[fields.get("provider", "van_a")].configure({"outage": "error"})
    intake.report_timeouts(world.core, [world.fields(each, **fields) for each in ids])


def let_pass(world, minutes):
    """With no inquiries, so that the sweep moves what is old enough to the focused queue."""
    world.clock.time += timedelta(minutes=minutes)
    sweep.review_due(world.core)


def reconcile_file(world, directory, lines, name="settlement.csv"):
    path = directory / name
    path.write_text("\n".join(["transaction_id,amount,currency,status", *lines]))
    layout = world.core.adapters["van_a"].settings.settlement
    return reconcile(world.core, "van_a", FileReport(path, layout, calendar_of(world.core, "van_a")))


class Visitor:
    def __init__(self, world, **options):
        self.client = TestClient(console_app(world.core), follow_redirects=False, **options)
        self.csrf = None

    def sign_in(self, token, headers=None, **fields):
        form = hidden_fields(self.get("/login")) | {"token": token} | fields
        return self.client.post("/console/login", data=form, headers=headers)

    def signed_in(self, token):
        assert self.sign_in(token).status_code == 303
        self.csrf = hidden_fields(self.get("/cases"))["csrf"]
        return self

    def get(self, path, **query):
        return self.client.get("/console" + path, params=query or None)

    def post(self, path, headers=None, **fields):
        return self.client.post("/console" + path, data={"csrf": self.csrf} | fields, headers=headers)

    def confirm(self, preview):
        assert preview.status_code == 200, text_of(preview)
        return self.post("/confirm", **hidden_fields(preview))
