# From the repository's root: docker build -f deploy/Dockerfile -t strategy-search .
FROM python:3.11-slim-bookworm AS build
# "[local]" or "[diffusers]" adds PyTorch, and several gigabytes.
ARG EXTRAS=""
COPY . /source
# KubeRay's health probes talk to agents that come with ray[default].
RUN python -m venv /opt/venv && /opt/venv/bin/pip install --no-cache-dir "/source${EXTRAS}" "ray[default]"

FROM python:3.11-slim-bookworm
# The sandbox needs libseccomp, and KubeRay's probes call wget.
RUN apt-get update && apt-get install -y --no-install-recommends libseccomp2 tini wget \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home search \
    && install -d -o search -g search -m 700 /data \
    && echo '{}' > /home/search/ray_bootstrap_config.yaml
COPY --from=build /opt/venv /opt/venv
COPY deploy/entrypoint.sh /usr/local/bin/entrypoint.sh

# Without the bootstrap file in HOME, a starting Ray head asks the cloud metadata services where it is.
# These are set here, and not in the entry point, because KubeRay runs `ray start` itself.
ENV HOME=/home/search \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/ \
    RAY_AUTH_MODE=token \
    RAY_worker_niceness=0 \
    STRATEGY_SEARCH_HOME=/data/home \
    HF_HOME=/data/huggingface \
    PATH=/opt/venv/bin:$PATH
# A login shell, which KubeRay may use, starts with the system's PATH.
RUN ln -s /opt/venv/bin/ray /opt/venv/bin/strategy-search /usr/local/bin/

USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["tini", "--", "entrypoint.sh"]
CMD ["serve", "--host", "0.0.0.0"]
