# One file for amd64 and arm64. CUDA comes as wheels, and the host lends only its driver.
ARG PYTHON=3.12

FROM python:${PYTHON}-slim AS build
# cuda13, or cuda12 for an older driver. Add others with commas: cuda13,nats.
ARG EXTRAS=cuda13
WORKDIR /src
COPY . .
# There is no compiler here. The nats extra's nkeys has no wheel, but is pure Python.
RUN python -m venv /opt/jointrank \
    && /opt/jointrank/bin/pip install --no-cache-dir --only-binary :all: --no-binary nkeys \
        -c constraints.txt ".[${EXTRAS}]"

FROM python:${PYTHON}-slim
COPY --from=build /opt/jointrank /opt/jointrank
RUN install -d -o 10001 -g 10001 -m 700 /data
# The store and every compile cache are under /data, so the rest can be read-only.
ENV PATH=/opt/jointrank/bin:$PATH \
    HOME=/data \
    JOINTRANK_DATA=/data \
    JOINTRANK_HOST=0.0.0.0 \
    JOINTRANK_PORT=8000 \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
# The first start on an empty volume compiles the engines.
HEALTHCHECK --interval=15s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ['JOINTRANK_PORT'])); c.request('GET', '/readyz'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["jointrank"]
CMD ["serve"]
