FROM python:3.11-slim

RUN useradd --create-home --uid 1000 breakdown \
    && install -d -o breakdown -g breakdown /data /var/cache/numba

COPY . /source
# numba ties its cache to the times of the source files, and layers keep only whole seconds.
RUN pip install --no-cache-dir /source \
    && cd /usr/local/lib/python3.11/site-packages \
    && find breakdown -name '*.py' -exec touch -d 2020-01-01 {} + \
    && python -m compileall -q breakdown

USER breakdown
WORKDIR /home/breakdown
ENV BREAKDOWN_DATA_DIR=/data NUMBA_CACHE_DIR=/var/cache/numba
RUN breakdown warm

VOLUME /data
EXPOSE 8000
CMD ["breakdown", "serve", "--host", "0.0.0.0"]
