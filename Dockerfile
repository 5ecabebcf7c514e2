FROM python:3.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src

# The dependencies come first, so that a change to the code does not install them again.
COPY pyproject.toml constraints.txt ./
RUN python -m venv /opt/bcrew \
    && python -c "import tomllib; print(*tomllib.load(open('pyproject.toml', 'rb'))['project']['dependencies'], sep='\n')" >requirements.txt \
    && /opt/bcrew/bin/pip install --constraint constraints.txt --requirement requirements.txt
COPY . .
RUN /opt/bcrew/bin/pip install --no-deps . && /opt/bcrew/bin/pip check

FROM python:3.11-slim-bookworm
# The local model's runtime needs libgomp.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends libgomp1 \
    && rm -rf /var/lib/apt/lists/*
RUN useradd --uid 10001 --user-group --no-create-home --home-dir /data bcrew \
    && install -d -o bcrew -g bcrew -m 700 /data
COPY --from=build /opt/bcrew /opt/bcrew

ENV PATH=/opt/bcrew/bin:$PATH \
    BCREW_HOME=/data \
    HF_HOME=/data/huggingface \
    BCREW_HEALTH_HOST=0.0.0.0 \
    BCREW_HEALTH_PORT=8080
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
WORKDIR /data
VOLUME /data
EXPOSE 8080

# A local model is downloaded before the port opens, hence the long start.
HEALTHCHECK --interval=30s --timeout=5s --start-period=5m \
    CMD ["python", "-c", "import http.client, os, sys; bot = http.client.HTTPConnection('127.0.0.1', int(os.environ['BCREW_HEALTH_PORT'])); bot.request('GET', '/readyz'); sys.exit(bot.getresponse().status != 200)"]
STOPSIGNAL SIGTERM
ENTRYPOINT ["bcrew"]
CMD ["serve"]
