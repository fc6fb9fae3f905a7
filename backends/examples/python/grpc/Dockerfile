FROM python:3.13-slim
WORKDIR /app
COPY requirements.txt backend.proto ./
RUN pip install --no-cache-dir --requirement requirements.txt
COPY *.py ./
RUN python3 -m grpc_tools.protoc -I. --python_out=. --grpc_python_out=. backend.proto
USER 65532:65532
ENV HOST=0.0.0.0
CMD ["python3", "server.py"]
