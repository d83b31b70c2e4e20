# Both images, as the targets `irs` and `bs`. Any base with Python 3.11 or later and its venv module will do.
# Nothing here needs BuildKit.
ARG BASE_IMAGE=python:3.11-slim-bookworm

FROM ${BASE_IMAGE} AS base
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1 HOME=/tmp
RUN python3 -m venv /opt/venv
COPY constraints.txt deploy/irs-requirements.txt /opt/
RUN pip install --constraint /opt/constraints.txt --requirement /opt/irs-requirements.txt
# Both nodes serve HTTP on PSILINK_HTTP_PORT, which the health check reads too.
ENV PSILINK_HTTP_PORT=50052
COPY deploy/healthcheck.py /opt/
# COPY keeps the clone's file modes, which may shut other users out.
RUN chmod a+r /opt/healthcheck.py
HEALTHCHECK --interval=5s --timeout=5s --start-period=60s CMD ["python", "/opt/healthcheck.py"]
ENTRYPOINT ["psilink"]

FROM base AS wheel
COPY . /src
RUN pip wheel --no-deps --wheel-dir /wheel /src

FROM base AS irs
COPY --from=wheel /wheel /wheel
RUN pip install --no-deps /wheel/*.whl
ENV PSILINK_HTTP_PORT=50054
USER 10001:10001
CMD ["irs"]

FROM base AS bs
# The default Linux build of torch carries CUDA, several GB that this image has no use for.
ARG TORCH_PIP_OPTIONS="--index-url https://download.pytorch.org/whl/cpu"
RUN pip install --constraint /opt/constraints.txt --no-deps ${TORCH_PIP_OPTIONS} torch
COPY --from=wheel /wheel /wheel
RUN pip install --constraint /opt/constraints.txt /wheel/*.whl
# The encoders are compiled now. On another kind of CPU they are compiled again, once, so their folder is a volume.
ENV NUMBA_CACHE_DIR=/var/cache/psilink
RUN python -m psi_codecs.kernels && chmod -R a+rwX $NUMBA_CACHE_DIR
VOLUME /var/cache/psilink
USER 10001:10001
CMD ["bs"]
