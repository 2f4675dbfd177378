FROM python:3.11-slim

ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1 PYTHONUNBUFFERED=1
COPY requirements.txt /src/
RUN pip install --no-deps --requirement /src/requirements.txt
COPY . /src
# The development pins cover the extras too.
RUN pip install "/src[postgres]" --constraint /src/requirements-dev.txt \
    && useradd --uid 1000 --create-home irma \
    && install --directory --owner irma --group irma --mode 700 /data /cache

USER 1000
WORKDIR /home/irma
ENV IRMA_DATA_DIR=/data IRMA_CACHE_DIR=/cache
VOLUME ["/data", "/cache"]
EXPOSE 8000

# The first start compiles the kernels. Unlike urllib, http.client ignores http_proxy.
HEALTHCHECK --start-period=10m \
    CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:8000'); c.request('GET', '/healthz'); exit(c.getresponse().status != 200)"]
CMD ["irma", "serve", "--host", "0.0.0.0"]
