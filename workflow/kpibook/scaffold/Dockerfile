# The image for prefect.yaml. Fargate needs the platform to be named when you build on a Mac:
#   docker build --platform linux/amd64 --build-arg KPIBOOK_SOURCE=git+URL@TAG --tag IMAGE .
# An image keeps its build arguments, so put no token in that URL. If kpibook's repository is
# private, put its wheel in this folder, and give the wheel's file name instead.
FROM prefecthq/prefect:2-python3.12

# kpibook's libraries conflict with Prefect's, so it has an environment of its own.
ARG KPIBOOK_SOURCE
COPY envs/requirements.txt *.whl /opt/kpibook-source/
RUN cd /opt/kpibook-source \
    && python -m venv /opt/kpibook \
    && /opt/kpibook/bin/pip install --no-cache-dir --constraint requirements.txt \
        "${KPIBOOK_SOURCE:?Give it with --build-arg}" \
    && ln -s /opt/kpibook/bin/kpibook /usr/local/bin/kpibook \
    && kpibook --version

COPY update_flow.py /opt/prefect/
