# A model server on two GPUs, which fetches its weights into a volume of its own before it starts.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: chat
spec:
  replicas: 2
  selector:
    matchLabels: {app: chat}
  template:
    metadata:
      labels: {app: chat}
    spec:
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      initContainers:
        - name: fetch-weights
          image: registry.example/fetch:3
          volumeMounts:
            - {name: weights, mountPath: /weights}
      containers:
        - name: server
          image: registry.example/inference:0.9
          args: [--model=/weights, --tensor-parallel-size=2]
          resources:
            requests:
              cpu: "2"
              memory: 24G
              ephemeral-storage: 10Gi
            limits:
              cpu: "4"
              memory: 32Gi
              nvidia.com/gpu: 2
          volumeMounts:
            - {name: weights, mountPath: /weights}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
        - name: weights
          ephemeral:
            volumeClaimTemplate:
              spec:
                accessModes: [ReadWriteOnce]
                resources:
                  requests: {storage: 200Gi}
