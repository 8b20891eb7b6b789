FROM python:3.12-slim AS build
RUN python -m venv /opt/bothways
COPY . /source
RUN /opt/bothways/bin/pip install --no-cache-dir /source

FROM python:3.12-slim
COPY --from=build /opt/bothways /opt/bothways
RUN useradd --uid 10001 --create-home bothways && install -d -o bothways -g bothways /models
USER 10001
ENV PATH=/opt/bothways/bin:$PATH PYTHONUNBUFFERED=1 HF_HOME=/models/huggingface BOTHWAYS_CACHE=/models/compiled
VOLUME /models
EXPOSE 8000
# The first start downloads and compiles the models before the port opens.
HEALTHCHECK --start-period=15m --timeout=10s \
    CMD ["python", "-c", "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open('http://127.0.0.1:8000/health', timeout=5)"]
# At this address it refuses to start without BOTHWAYS_API_KEY.
ENTRYPOINT ["bothways", "serve", "--host", "0.0.0.0", "--port", "8000"]
