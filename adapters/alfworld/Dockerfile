ARG BASE=python:3.11-bookworm
FROM $BASE
# The planner is compiled on install.
RUN apt-get update && apt-get install -y --no-install-recommends cmake && rm -rf /var/lib/apt/lists/*
RUN python3 -m pip install --no-cache-dir alfworld==0.4.2 textworld==1.8.0
