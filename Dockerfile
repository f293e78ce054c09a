FROM python:3.14-slim
RUN pip install --no-cache-dir uv && useradd --uid 1000 --create-home maskmap && install -d -o maskmap /state /models
WORKDIR /source
COPY . .
ENV UV_PROJECT_ENVIRONMENT=/opt/maskmap UV_COMPILE_BYTECODE=1
# The CPU and GPU runtimes install the same module, so a GPU image omits the CPU's.
ARG GPU=
RUN uv sync --frozen --no-dev --no-editable --no-cache ${GPU:+--extra gpu --no-install-package onnxruntime}
USER maskmap
WORKDIR /state
ENV PATH=/opt/maskmap/bin:$PATH MASKMAP_HOME=/state
ENTRYPOINT ["maskmap"]
