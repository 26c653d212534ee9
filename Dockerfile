FROM python:3.11-slim AS build
RUN pip install --no-cache-dir uv==0.14.0
WORKDIR /source
COPY . .
RUN UV_PROJECT_ENVIRONMENT=/opt/payments-worker uv sync --locked --no-dev --no-editable --no-cache

FROM python:3.11-slim
RUN useradd --uid 10001 --user-group --no-log-init --no-create-home payments
COPY --from=build /opt/payments-worker /opt/payments-worker
ENV PATH=/opt/payments-worker/bin:$PATH \
    PAYMENTS_WORKER_HOST=0.0.0.0 \
    PAYMENTS_WORKER_ALIVE_FILE=/tmp/alive
USER 10001:10001
EXPOSE 8000
CMD ["payments-worker", "up", "--no-flower"]
