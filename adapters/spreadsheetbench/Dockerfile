ARG BASE=debian:bookworm-slim
FROM $BASE
RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        libreoffice-calc-nogui python3 python3-openpyxl python3-pandas \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /work
