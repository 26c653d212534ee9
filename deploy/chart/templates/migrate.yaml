apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  template:
    spec:
      {{- include "payments-worker.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: migrate
          {{- include "payments-worker.container" . | nindent 10 }}
          command: [payments-worker, migrate]
          env:
            - {name: PAYMENTS_WORKER_SECRETS_DIR, value: /run/secrets/payments-worker}
          volumeMounts:
            - {name: secrets, mountPath: /run/secrets/payments-worker, readOnly: true}
      volumes:
        # A hook runs before the configuration exists, and a migration needs no other setting.
        - name: secrets
          secret:
            secretName: {{ .Values.secretName | quote }}
            items: [{key: DATABASE_URL, path: DATABASE_URL}]
