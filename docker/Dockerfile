# From the repository's root: docker build --file docker/Dockerfile --tag eigenvox .
ARG BASE=docker.io/library/python:3.14-slim

FROM ${BASE} AS python
ENV PATH=/opt/eigenvox/bin:$PATH \
    EIGENVOX_WEIGHTS_DIR=/opt/models/weights \
    EIGENVOX_CACHE_DIR=/opt/models/cache

FROM python AS build
# The system's certificates, so that a build works behind a TLS proxy that the system trusts.
ENV PIP_CERT=/etc/ssl/certs/ca-certificates.crt SSL_CERT_FILE=/etc/ssl/certs/ca-certificates.crt
COPY . /source
RUN python3 -m venv /opt/eigenvox \
    && pip install --no-cache-dir --constraint /source/constraints.txt /source
# Weights and the graphs built from them, so that a new container starts offline and builds nothing.
# WEIGHTS is "default" (the starters that a new store tries), "none" or starter names.
# A file in docker/weights is not downloaded.
COPY docker/weights /opt/models/weights
ARG WEIGHTS=default
ARG EIGENVOX_MODELSCOPE_URL
ARG HF_ENDPOINT=https://huggingface.co
RUN if [ "$WEIGHTS" != none ]; then eigenvox models fetch ${WEIGHTS#default}; fi \
    && chmod -R a+rX /opt/models

FROM python
RUN useradd --uid 10001 --user-group --home-dir /data eigenvox \
    && install --directory --owner eigenvox --group eigenvox --mode 700 /data
COPY --from=build /opt/eigenvox /opt/eigenvox
COPY --from=build --chown=10001:10001 /opt/models /opt/models
ENV EIGENVOX_HOST=0.0.0.0 \
    EIGENVOX_PORT=8000 \
    EIGENVOX_DATA_DIR=/data \
    PYTHONUNBUFFERED=1
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=120s CMD ["python3", "-c", \
    "import http.client, os; c = http.client.HTTPConnection('127.0.0.1', int(os.environ['EIGENVOX_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["eigenvox"]
CMD ["serve"]
