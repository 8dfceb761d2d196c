# One image for the scheduler, the workers and the job. Build it from the root of the repository:
#
#   docker build --file cluster/kubernetes/Dockerfile --tag REGISTRY/facescale:0.1.0 .

FROM python:3.15-slim

COPY pyproject.toml README.md /src/
COPY facescale /src/facescale
RUN pip install --no-cache-dir '/src[s3]' && rm -r /src && useradd --create-home --uid 1000 facescale

COPY cluster/dask.yaml /etc/dask/facescale.yaml

USER 1000
WORKDIR /home/facescale
CMD ["facescale", "--help"]
