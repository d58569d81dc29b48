# A replicated database with a metrics exporter, and two volumes for each replica.
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  selector: {app: postgres}
  ports:
    - {name: sql, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: postgres}
  template:
    metadata:
      labels: {app: postgres}
    spec:
      securityContext: {fsGroup: 999}
      containers:
        - name: postgres
          image: registry.example/postgres:17
          resources:
            requests: {cpu: 1, memory: 4Gi}
            limits: {cpu: 2, memory: 4Gi}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
            - {name: wal, mountPath: /var/lib/postgresql/wal}
        - name: exporter
          image: registry.example/postgres-exporter:0.16
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        storageClassName: ssd
        resources:
          requests: {storage: 100Gi}
    - metadata: {name: wal}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
