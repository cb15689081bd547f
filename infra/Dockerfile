FROM python:3.11.13-slim-bookworm

RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
RUN pip install --no-cache-dir torch==2.13.0 --index-url https://download.pytorch.org/whl/cpu
COPY . /source
RUN pip install --no-cache-dir -c /source/constraints.txt '/source[cluster,deep,s3,team]' && rm -rf /source

RUN useradd --uid 1000 --home-dir /state --create-home nightrank
USER nightrank
WORKDIR /state
ENV DO_NOT_TRACK=1 MLFLOW_MODEL_CATALOG_URI="" NUMBA_CACHE_DIR=/state/numba
