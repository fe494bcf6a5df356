# One image for every service and command: docker build --tag lastgood:0.2.0 .
# tests/deploy/image.py runs the first stage's steps outside a container, and knows only the instructions used here.
FROM python:3.11-slim-trixie AS build
WORKDIR /src
ENV PATH=/opt/build/bin:$PATH UV_PYTHON=/opt/lastgood/bin/python UV_COMPILE_BYTECODE=1
COPY deploy/image/build.lock ./
RUN python -m pip install --quiet --no-compile --require-hashes --target /opt/build --requirement build.lock \
    && python -m venv --without-pip /opt/lastgood

# EXTRAS="" leaves out the libraries of the warehouses, the lakes and Spark. The development lock is only a constraint: it gives
# the version and hashes of each package, and adds none. Spark's client is plain Python, and is published only as source.
ARG EXTRAS="--extra bigquery --extra delta --extra iceberg --extra snowflake --extra spark"
COPY pyproject.toml requirements-dev.lock ./
RUN uv pip install --quiet --require-hashes --only-binary :all: --no-binary pyspark-client --no-sources \
    --requirements pyproject.toml $EXTRAS --constraints requirements-dev.lock

COPY README.md ./
COPY libs libs
COPY services services
RUN uv build --quiet --wheel --require-hashes --build-constraints build.lock --out-dir dist \
    && uv pip install --quiet --no-deps dist/*.whl

FROM python:3.11-slim-trixie
# Python steps are confined with libseccomp. As process 1, Python would ignore a SIGTERM that came while it started.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libseccomp2 tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --home-dir /tmp --no-create-home --shell /usr/sbin/nologin lastgood \
    && install --directory --owner lastgood --group lastgood /var/lib/lastgood
# The official image has no bytecode for the standard library, and a read-only container could never keep any.
RUN python -m compileall -q -x '/(test|tests|site-packages)/' /usr/local/lib/python3.11
COPY --from=build /opt/lastgood /opt/lastgood
ENV PATH=/opt/lastgood/bin:$PATH HOME=/tmp PYTHONUNBUFFERED=1 LASTGOOD_HOST=0.0.0.0 LASTGOOD_DATA_DIR=/var/lib/lastgood
USER 10001:10001
EXPOSE 8700
ENTRYPOINT ["tini", "--", "lastgood"]
CMD ["up"]
