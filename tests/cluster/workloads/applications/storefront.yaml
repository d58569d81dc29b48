# Several services in one file. Only `search` is wrong: it requests more memory than the default limit.
apiVersion: v1
kind: ConfigMap
metadata:
  name: storefront
data:
  CART_ADDRESS: cart:7070
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: frontend
spec:
  replicas: 2
  selector:
    matchLabels: {app: frontend}
  template:
    metadata:
      labels: {app: frontend}
    spec:
      initContainers:
        - name: proxy
          image: registry.example/proxy:1.31
          restartPolicy: Always
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 200m, memory: 128Mi}
      containers:
        - name: server
          image: registry.example/frontend:2.4.1
          ports:
            - {name: http, containerPort: 8080}
          envFrom:
            - configMapRef: {name: storefront}
          readinessProbe:
            httpGet: {path: /healthz, port: http}
          resources:
            requests: {cpu: 0.1, memory: 128M}
            limits: {cpu: 0.5, memory: 0.25Gi}
---
apiVersion: v1
kind: Service
metadata:
  name: frontend
spec:
  selector: {app: frontend}
  ports:
    - {port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: search
spec:
  selector:
    matchLabels: {app: search}
  template:
    metadata:
      labels: {app: search}
    spec:
      containers:
        - name: search
          image: registry.example/search:8.2
          resources:
            requests:
              memory: "1.5Gi"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cart
spec:
  selector:
    matchExpressions:
      - {key: app, operator: In, values: [cart]}
  template:
    metadata:
      labels: {app: cart}
    spec:
      initContainers:
        - name: migrate
          image: registry.example/cart:1.9
          args: [migrate]
          resources:
            limits: {cpu: "1", memory: 512Mi}
      containers:
        - name: server
          image: registry.example/cart:1.9
          resources:
            limits: {cpu: 300m, memory: 256Mi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: cache
          image: registry.example/cache:7
          resources: {}
          volumeMounts:
            - {name: data, mountPath: /data}
      volumes:
        - name: data
          emptyDir: {}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: leap-day-sale
spec:
  schedule: "0 0 29 2 *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: OnFailure
          containers:
            - name: announce
              image: registry.example/cart:1.9
              resources:
