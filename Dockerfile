FROM python:3.15-slim AS build
RUN python -m venv /opt/doxa
COPY . /source
RUN /opt/doxa/bin/pip install --no-cache-dir --constraint /source/constraints.txt /source

FROM python:3.15-slim
COPY --from=build /opt/doxa /opt/doxa
# The cache directory is made here so that a volume mounted on it belongs to this user.
RUN useradd --create-home --uid 10001 doxa && install -d -o doxa -g doxa /home/doxa/.cache
USER 10001
WORKDIR /home/doxa
ENV PATH=/opt/doxa/bin:$PATH
ENTRYPOINT ["doxa"]
CMD ["--help"]
