# An image with your own environments:
#   docker build -t my-evalfleet:1 docker/example
ARG BASE_IMAGE=evalfleet:0.1.0
FROM ${BASE_IMAGE}

# Install what they need as root, then give root up again:
#   USER root
#   RUN pip install --no-cache-dir my-simulator
#   USER 10001:10001

COPY my_envs.py /opt/envs/
ENV PYTHONPATH=/opt/envs
