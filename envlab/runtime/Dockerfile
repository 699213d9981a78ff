# For adapters that have no Dockerfile of their own.
ARG BASE=python:3.11-slim-bookworm
FROM $BASE
RUN python3 -m pip install --no-cache-dir "gymnasium>=1.4" "jinja2>=3.1" "pydantic>=2.12"
