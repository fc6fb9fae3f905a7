FROM python:3.13-slim
WORKDIR /app
COPY *.py ./
USER 65532:65532
ENV HOST=0.0.0.0
CMD ["python3", "server.py"]
