FROM docker.io/library/python:3-slim
WORKDIR /app
COPY . .
RUN pip install --no-cache-dir --requirement requirements.txt
USER 65532
ENTRYPOINT ["gunicorn", "--bind", "0.0.0.0:8000", "app:application"]
