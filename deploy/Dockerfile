# From the repository's root:
#
#   docker build -f deploy/Dockerfile -t tunesmith .
#   docker build -f deploy/Dockerfile -t tunesmith-worker --target worker .

FROM debian:12-slim AS build
WORKDIR /source
COPY . .
RUN scripts/build

FROM debian:12-slim AS worker
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates libfmt9 libgrpc++1.51 libseccomp2 \
 && rm -rf /var/lib/apt/lists/*
COPY --from=build /source/build/bin/tune-worker /usr/local/bin/
USER 7070:7070
ENTRYPOINT ["tune-worker"]

FROM worker AS tune
USER 0:0
RUN apt-get update \
 && apt-get install -y --no-install-recommends libmicrohttpd12 libonnx1 \
      libprometheus-cpp-core1.0 libsqlite3-0 libxgboost0 lld-19 \
 && rm -rf /var/lib/apt/lists/* \
 && install -d -o 7070 -g 7070 /data
COPY --from=build /source/build/bin/tune /usr/local/bin/
USER 7070:7070
WORKDIR /data
ENTRYPOINT ["tune"]
