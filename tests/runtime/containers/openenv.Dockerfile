# Like the Dockerfile that `openenv init` writes, on a base that needs no registry.
FROM envlab-test/base
COPY packages /app/packages
COPY echo /app/env
ENV PYTHONPATH=/app/env:/app/packages
CMD ["sh", "-c", "cd /app/env && python3 -m uvicorn server.app:app --host 0.0.0.0 --port 8000"]
