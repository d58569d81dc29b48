{{- if not .Values.webhook.url }}
{{- $tlsSecret := include "allot.tlsSecret" . }}
{{- $host := eq .Values.listenAddress "::" | ternary "[::]" .Values.listenAddress }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "allot.selector" . | nindent 6 }}
  strategy:
    {{- if .Values.hostNetwork }}
    # A new pod may need the old one's node, and so its ports.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  template:
    metadata:
      labels:
        {{- merge (include "allot.labels" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: allot
      # The shutdown delay, and 15 s for the reviews under way.
      terminationGracePeriodSeconds: 50
      priorityClassName: {{ .Values.priorityClassName | default "allot" | quote }}
      {{- range $key, $value := pick .Values "affinity" "hostNetwork" "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "allot.selector" $ | nindent 14 }}
        {{- end }}
      securityContext:
        # The image names its user by number, and OpenShift can assign another.
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: allot
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            - --listen={{ $host }}:{{ .Values.port }}
            - --ops-listen={{ $host }}:{{ .Values.opsPort }}
            # A busy node's kube-proxy can send calls to a pod for a quarter of a minute after its deletion.
            - --shutdown-delay=30
            - --log-level={{ .Values.logLevel }}
            - --default-pool={{ .Values.defaultPool }}
            - --owner-pod-security={{ .Values.ownerPodSecurity | default "baseline" }}
            - {{ print "--owner-roles=" (join "," .Values.ownerRoles) | quote }}
            {{- if .Values.selfService }}
            - --self-service
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert=/etc/allot/tls/tls.crt
            - --tls-key=/etc/allot/tls/tls.key
            {{- end }}
            {{- if .Values.tls.clientCaConfigMap }}
            - --client-ca=/etc/allot/client-ca/ca.crt
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.port }}}
            - {name: ops, containerPort: {{ .Values.opsPort }}}
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
      {{- if or $tlsSecret .Values.tls.clientCaConfigMap }}
          volumeMounts:
            {{- if $tlsSecret }}
            - {name: tls, mountPath: /etc/allot/tls, readOnly: true}
            {{- end }}
            {{- if .Values.tls.clientCaConfigMap }}
            - {name: client-ca, mountPath: /etc/allot/client-ca, readOnly: true}
            {{- end }}
      volumes:
        {{- with $tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.tls.clientCaConfigMap }}
        - {name: client-ca, configMap: {name: {{ quote . }}}}
        {{- end }}
      {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "allot.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: ops, port: {{ .Values.opsPort }}, targetPort: ops}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "allot.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  # A replica that answers nothing must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "allot.selector" . | nindent 6 }}
{{- if not .Values.priorityClassName }}
---
# Not system-cluster-critical, which GKE allows outside kube-system only under a special quota.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: allot
  labels:
    {{- include "allot.labels" . | nindent 4 }}
value: 1000000000
description: For Allotment's replicas, without which no environment can be created or resized.
{{- end }}
{{- end }}
