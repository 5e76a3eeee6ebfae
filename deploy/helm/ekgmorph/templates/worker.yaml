{{- $resources := deepCopy .Values.worker.resources }}
{{- if .Values.worker.gpu }}
{{- $resources = merge $resources (dict "limits" (dict "nvidia.com/gpu" 1)) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-worker
spec:
  {{- if not .Values.keda.enabled }}
  replicas: {{ .Values.worker.replicas }}
  {{- end }}
  # There may be no spare GPU for a new worker until an old one has gone.
  strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}
  selector:
    matchLabels: &labels
      {{- include "ekgmorph.labels" . | nindent 6 }}
      app.kubernetes.io/component: worker
  template:
    metadata:
      labels: *labels
    spec:
      {{- include "ekgmorph.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ .Values.worker.drainSeconds }}
      nodeSelector: {{ .Values.worker.nodeSelector | toJson }}
      tolerations: {{ .Values.worker.tolerations | toJson }}
      containers:
        - name: worker
          image: {{ required "set worker.image" .Values.worker.image | quote }}
          args: [worker, --device, {{ ternary "cuda" "cpu" .Values.worker.gpu }}]
          ports:
            - {name: monitor, containerPort: 9090}
          resources: {{ $resources | toJson }}
          {{- include "ekgmorph.container" . | nindent 10 }}
            # Otherwise it would count the node's cores, not its own share of them.
            - name: EKGMORPH_THREADS
              valueFrom: {resourceFieldRef: {resource: requests.cpu}}
          volumeMounts:
            {{- include "ekgmorph.mounts" . | nindent 12 }}
      volumes:
        {{- include "ekgmorph.volumes" . | nindent 8 }}
