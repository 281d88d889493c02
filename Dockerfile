FROM python:3.12-slim

ENV PYTHONUNBUFFERED=1
# Any other user can run the image too, so the folder with the examples is open to all.
RUN useradd --create-home --uid 10001 relax && chmod 755 /home/relax

COPY pyproject.toml README.md /src/
COPY relax_core /src/relax_core
COPY producer /src/producer
COPY worker /src/worker
RUN pip install --no-cache-dir /src && rm -r /src
# Compiles the kernels beside the package, for any user and any processor, so that no job waits for that.
RUN python -m relax_core.warm_up

USER relax
WORKDIR /home/relax
COPY examples examples

CMD ["relax-worker"]
