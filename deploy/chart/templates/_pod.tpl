{{- define "payments-worker.pod" -}}
# A Service named payments-worker would otherwise set PAYMENTS_WORKER_PORT to its address.
enableServiceLinks: false
automountServiceAccountToken: false
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "payments-worker.container" -}}
image: {{ required "Set image to the one that you built from the Dockerfile" .Values.image | quote }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}
