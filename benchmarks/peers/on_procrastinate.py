import procrastinate
import uvloop

from . import job

app = procrastinate.App(
    connector=procrastinate.PsycopgConnector(conninfo=job.DATABASE_URL, min_size=10, max_size=20)
)
shared = job.AsyncJob()


@app.task(name="inquire")
async def inquire(transaction_id):
    await shared.inquire(transaction_id)


async def _load(ids):
    async with app.open_async():
        await app.schema_manager.apply_schema_async()
        await inquire.batch_defer_async(*({"transaction_id": each} for each in ids))


async def _work():
    await shared.open()
    async with app.open_async():
        await app.run_worker_async(concurrency=200)


def load(ids):
    uvloop.run(_load(ids))


def work():
    uvloop.run(_work())
