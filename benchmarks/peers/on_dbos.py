import os
import threading

from dbos import DBOS, DBOSClient

from . import blocking_job, job

DBOS(
    config={
        "name": "peer",
        "system_database_url": job.DATABASE_URL,
        "application_version": "1",
        "executor_id": str(os.getpid()),
        "log_level": "WARNING",
    }
)


# With no step inside, which would cost a further checkpoint.
@DBOS.workflow(name="inquire")
def inquire(transaction_id):
    blocking_job.inquire(transaction_id)


def load(ids):
    DBOS.launch()
    DBOS.destroy()
    client = DBOSClient(system_database_url=job.DATABASE_URL, application_name="peer")
    for each in ids:
        client.enqueue({"queue_name": "inquiries", "workflow_name": "inquire", "app_version": "1"}, each)
    client.destroy()


def work():
    DBOS.launch()
    DBOS.register_queue("inquiries", worker_concurrency=100, polling_interval_sec=0.05)
    threading.Event().wait()
