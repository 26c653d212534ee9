# Built from the repository's Dockerfile, with its tag.
image: ""
imagePullSecrets: []

# A Secret that exists before the install. Its keys are named as environment variables are:
# DATABASE_URL, REDIS_URL, PAYMENTS_WORKER_SECRET_KEY, PAYMENTS_WORKER_TOKENS__GATEWAY and so on.
secretName: payments-worker

# The text of payments-worker.toml, without its secrets. A change restarts every process.
config: ""

# null leaves the number to an autoscaler.
replicas:
  api: 2
  inquiry: 2
  focused: 1
  general: 1
  beat: 1

# Of each process. None uses more than one core.
resources:
  requests: {cpu: 100m, memory: 256Mi}
