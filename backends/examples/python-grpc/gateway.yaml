# pip install -r requirements.txt
# python3 -m grpc_tools.protoc -I ../../proto/admission/gateway/v1 --python_out=. --pyi_out=. --grpc_python_out=. backend.proto
# python3 server.py
backends:
  - name: replicas
    grpc: {url: "http://127.0.0.1:8002"}
    timeout: 5s

routes:
  - name: workloads
    match:
      rules:
        - apiGroups: [apps]
          apiVersions: [v1]
          operations: [CREATE, UPDATE]
          resources: [deployments, deployments/scale, statefulsets, statefulsets/scale]
    backends: [replicas]
