FROM python:3.11-slim

RUN useradd --create-home --uid 1000 breakdown \
    && install -d -o breakdown -g breakdown /data /var/cache/numba

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source

USER breakdown
WORKDIR /home/breakdown
ENV BREAKDOWN_DATA_DIR=/data NUMBA_CACHE_DIR=/var/cache/numba
RUN breakdown warm

VOLUME /data
EXPOSE 8000
CMD ["breakdown", "serve", "--host", "0.0.0.0"]
