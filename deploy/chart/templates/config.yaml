apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  payments-worker.toml: {{ .Values.config | quote }}
