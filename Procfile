release: payments-worker migrate
web: payments-worker api --host ${PAYMENTS_WORKER_HOST:-0.0.0.0}
inquiry: celery --quiet -A payments_worker worker -Q payments.inquiry -n inquiry-$$@%h --without-gossip --without-mingle
focused: celery --quiet -A payments_worker worker -Q payments.focused -n focused@%h --without-gossip --without-mingle
general: celery --quiet -A payments_worker worker -Q payments.intake,payments.events,payments.maintenance -n general@%h --without-gossip --without-mingle
beat: celery --quiet -A payments_worker beat
flower: celery --quiet -A payments_worker flower
