FROM python:3.12-slim

# The user cannot write beside the package, so compiled kernels go to its home.
ENV NUMBA_CACHE_DIR=/home/relax/kernels PYTHONUNBUFFERED=1
RUN useradd --create-home --uid 10001 relax

COPY pyproject.toml README.md /src/
COPY relax_core /src/relax_core
COPY producer /src/producer
COPY worker /src/worker
RUN pip install --no-cache-dir /src && rm -r /src

USER relax
WORKDIR /home/relax
COPY examples examples
# Compiles the kernels now, so that no job waits for that.
RUN relax-worker --warm-up

CMD ["relax-worker"]
