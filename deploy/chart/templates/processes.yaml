{{- $queues := dict "inquiry" "payments.inquiry" "focused" "payments.focused" "general" "payments.intake,payments.events,payments.maintenance" }}
{{- range $name := list "api" "inquiry" "focused" "general" "beat" }}
{{- $labels := dict "app.kubernetes.io/name" "payments-worker" "app.kubernetes.io/instance" $.Release.Name "app.kubernetes.io/component" $name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-{{ $name }}
  labels: {{ toJson $labels }}
spec:
  {{- if not (kindIs "invalid" (index $.Values.replicas $name)) }}
  replicas: {{ index $.Values.replicas $name }}
  {{- end }}
  selector:
    matchLabels: {{ toJson $labels }}
  template:
    metadata:
      labels: {{ toJson $labels }}
      annotations:
        checksum/config: {{ sha256sum $.Values.config | quote }}
    spec:
      {{- include "payments-worker.pod" $ | nindent 6 }}
      # A call that moves money gets time to record its answer.
      terminationGracePeriodSeconds: 30
      containers:
        - name: {{ $name }}
          {{- include "payments-worker.container" $ | nindent 10 }}
          {{- if eq $name "api" }}
          command: [payments-worker, api]
          ports: [{name: http, containerPort: 8000}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 7}
          # Requests still come until the Service has dropped the pod.
          lifecycle: {preStop: {exec: {command: [sleep, "5"]}}}
          {{- else if eq $name "beat" }}
          command: [celery, --quiet, -A, payments_worker, beat]
          {{- else }}
          command: [celery, --quiet, -A, payments_worker, worker, -Q, {{ index $queues $name | quote }}, "-n", "{{ $name }}@%h", --without-gossip, --without-mingle]
          {{- $probe := toJson (list "sh" "-c" "find /tmp/alive -mmin -1 | grep -q .") }}
          startupProbe: {exec: {command: {{ $probe }}}, periodSeconds: 2, failureThreshold: 60}
          livenessProbe: {exec: {command: {{ $probe }}}}
          {{- end }}
          env:
            - {name: PAYMENTS_WORKER_CONFIG, value: /etc/payments-worker/payments-worker.toml}
            - {name: PAYMENTS_WORKER_SECRETS_DIR, value: /run/secrets/payments-worker}
          volumeMounts:
            - {name: config, mountPath: /etc/payments-worker, readOnly: true}
            - {name: secrets, mountPath: /run/secrets/payments-worker, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: config, configMap: {name: {{ $.Release.Name }}}}
        - {name: secrets, secret: {secretName: {{ $.Values.secretName | quote }}}}
        - {name: tmp, emptyDir: {}}
{{- end }}
